import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { ClaimActorRequest } from "../../../gen/berth/v1/warm_pool_pb.js";
import { command } from "../../domain/ledger.js";
import { claimKey, CLAIMS } from "../../domain/warm-pools/tables.js";
import { claimActor } from "../../domain/warm-pools/warm-pools.js";
import { rowKey } from "../../ledger/table.js";
import { stateOf } from "../../model/actor.js";
import { metadataOf, type Ref } from "../../model/refs.js";
import { type Cancellable, type Lifecycle, requireSuccess } from "./operate.js";
import { joinStart } from "./verbs.js";

/** Takes an actor from a warm pool, and waits for it if it has to start. The same id gives the same actor. */
export async function claim(
  server: Lifecycle,
  { warmPool: pool, id, settings }: ClaimActorRequest & { warmPool: Ref },
  call: Cancellable,
): Promise<{ actor: Actor; cold: boolean }> {
  const { actor, cold, repeated } = await server.writer.run(
    command("claim", [rowKey(CLAIMS, claimKey(pool, id))], (ledger) =>
      claimActor(ledger, pool, id, settings),
    ),
  );
  server.observer.claimed(repeated ? "repeated" : cold ? "cold" : "warm");
  // A repeat is told of a failed start too, unless the actor has been saved since, which shows that it did start.
  if (cold && stateOf(actor) !== ActorState.RUNNING && !wasSaved(actor)) requireSuccess("resume", actor);
  if (stateOf(actor) !== ActorState.RESUMING) return { actor, cold };
  return { actor: await joinStart(server, metadataOf(actor), call), cold };
}

/** The salvage of a first run takes a generation too. */
function wasSaved({ status }: Actor): boolean {
  return (status?.lastAssignedGeneration ?? 0) > (status?.crash?.salvage ? 1 : 0);
}
