import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { EXTENSION_MS_MAX } from "../../domain/actors/operations.js";
import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { command } from "../../domain/ledger.js";
import { findGuarded } from "../../domain/objects.js";
import { requestCheckpoint } from "../../domain/snapshots/checkpoints.js";
import { durableSnapshot, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { metadataOf, pathOf, present, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { ActorWait } from "./actor-waits.js";
import type { Cancellable, Lifecycle } from "./operate.js";

/** A call tries again only after waiting for a checkpoint that began before it, or that the template's interval began. */
const TRIES_MAX = 5;

/** The actor, once it has a durable snapshot of an instant after this call began. */
export function checkpoint({ writer, waits }: Lifecycle, ref: Ref, call: Cancellable): Promise<Actor> {
  return waits.watching(ref, async (wait) => {
    let first: Actor | undefined;
    for (let tries = 0; tries < TRIES_MAX; tries++) {
      const guard = first && { uid: metadataOf(first).uid, version: 0n };
      const after = first?.status?.lastAssignedGeneration;
      const { actor, generation } = await writer.run(
        command("checkpoint", [actorRow(ref)], (ledger) =>
          requestCheckpoint(ledger, findGuarded(ledger, ACTORS, ref, guard), after),
        ),
      );
      first ??= actor;
      const ended = await checkpointEnded(wait, actor, call.signal);
      if (generation === undefined) continue;
      // A suspend that overtook the checkpoint has saved a later instant, which will do.
      if ((durableSnapshot(ended)?.generation ?? 0) >= generation) return ended;
      throw failure(ended);
    }
    throw new Refusal(
      "OPERATION_IN_FLIGHT",
      `other checkpoints of actor ${pathOf(ref)} keep coming first; retry`,
    );
  });
}

async function checkpointEnded(wait: ActorWait, from: Actor, signal: AbortSignal): Promise<Actor> {
  let actor = from;
  while (conditionOf(actor, "Checkpointing")) {
    const change = await wait.movedOn(actor, 2 * EXTENSION_MS_MAX, signal);
    if (!change)
      throw new Refusal("STILL_IN_FLIGHT", "the wait ended before the checkpoint, which goes on; call again");
    if (change.deleted)
      throw new Refusal("NOT_FOUND", `actor ${pathOf(metadataOf(from))} was deleted during its checkpoint`);
    actor = change.actor;
  }
  return actor;
}

function failure(actor: Actor): Refusal {
  const { reason, message } = present(conditionOf(actor, "CheckpointFailed") ?? conditionOf(actor, "Ready"));
  const state = ActorState[stateOf(actor)];
  // A revert and a pause leave no message, and no durable snapshot of this run.
  const why = message ? `${reason}: ${message}` : "Another call stopped it first";
  return new Refusal(
    "OPERATION_FAILED",
    `the checkpoint of actor ${pathOf(metadataOf(actor))} failed, and the actor is ${state}. ${why}`,
    { metadata: { state, cause: reason } },
  );
}
