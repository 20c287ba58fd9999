import { create, fromBinary } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type Actor, ActorState, ResumeActorRequestSchema } from "../../../gen/ateapi/actor_pb.js";
import { ClockSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { type Entrance, EntranceSchema } from "../../../gen/berth/v1/access_pb.js";
import { EXTENSION_MS_MAX } from "../../domain/actors/operations.js";
import { wrongState } from "../../domain/actors/status.js";
import { ACTORS } from "../../domain/actors/tables.js";
import { notFound } from "../../domain/objects.js";
import { WORKERS } from "../../domain/workers/tables.js";
import { hostOf, isSettled, stateOf } from "../../model/actor.js";
import { keyOf, metadataOf, pathOf, present, type Ref, refTo, unscoped } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { grantKeyOf, type GrantScope, signGrant } from "../../pki/grants.js";
import type { ControlPlane } from "../control-plane.js";
import type { Cancellable, Lifecycle } from "./operate.js";
import { resume } from "./resume.js";
import type { Queries } from "../../ledger/queries.js";

/** A caller whose role is taken away can open connections for this much longer. */
const GRANT_MS = 5 * 60_000;
/** Each try is overtaken only by another caller's operation. */
const WAKE_TRIES_MAX = 6;

export type Entering = Lifecycle & Pick<ControlPlane, "queries">;

interface Wake {
  readonly actor: Ref;
  readonly noWake?: boolean;
  readonly queueSeconds?: number;
  /** Throws if the caller may not enter the actor as it now is. */
  readonly admit?: (actor: Actor | undefined) => void;
}

/** The actor, once it is RUNNING. It takes the write lock only to resume one that is SUSPENDED. */
export async function wake(server: Entering, request: Wake, call: Cancellable): Promise<Actor> {
  const { actor: ref, noWake, queueSeconds, admit } = request;
  for (let tries = 0; tries < WAKE_TRIES_MAX; tries++) {
    const actor = await server.waits.watching(ref, async (wait) => {
      const found = await server.queries.get(ACTORS, keyOf(ref));
      admit?.(found);
      if (!found) throw notFound(ACTORS, ref);
      if (isSettled(found) || stateOf(found) === ActorState.RESUMING) return found;
      await wait.movedOn(found, EXTENSION_MS_MAX, call.signal);
      return undefined;
    });
    if (!actor) continue;
    if (stateOf(actor) === ActorState.RUNNING) return actor;
    if (stateOf(actor) === ActorState.CRASHED) throw wrongState(actor, "be entered");
    if ((noWake || actor.noWake) && stateOf(actor) === ActorState.SUSPENDED) throw notRunning(actor);
    try {
      const asked = { ...create(ResumeActorRequestSchema, { queueSeconds }), actor: refTo(actor) };
      const resumed = (await resume(server, asked, call)).actor;
      admit?.(resumed);
      return resumed;
    } catch (error) {
      if (!(error instanceof Refusal) || error.reason !== "OPERATION_IN_FLIGHT") throw error;
    }
  }
  throw new Refusal(
    "OPERATION_IN_FLIGHT",
    `other calls keep changing the state of actor ${pathOf(ref)}; retry`,
  );
}

/** Where the agent of a placed actor listens, and a grant for this run. */
export async function entranceTo(queries: Queries, actor: Actor, scope: GrantScope): Promise<Entrance> {
  const host = hostOf(actor);
  if (host === undefined) throw notRunning(actor);
  // From the store, since catching up with another replica's commits would take the write lock.
  const [worker, head] = await Promise.all([
    queries.get(WORKERS, unscoped(host)),
    queries.read((driver) => driver.head()),
  ]);
  const { accessAddress: address, certificateSha256 } = worker?.status?.agent ?? {};
  if (!worker || !address) {
    throw new Refusal(
      "AGENT_LACKS_FEATURE",
      `actor ${pathOf(metadataOf(actor))} is on worker ${host}, which has no agent that lets callers in; run or upgrade its agent`,
    );
  }
  const key = grantKeyOf(fromBinary(ClockSchema, head.clock).grantSecret, metadataOf(worker).uid);
  const { sandboxId } = present(actor.status?.workerAssignment);
  const expiresAtMs = Date.now() + GRANT_MS;
  const grant = signGrant(key, { sandboxId, scope, expiresAtMs });
  return create(EntranceSchema, {
    address,
    certificateSha256,
    grant,
    expireTime: timestampFromMs(expiresAtMs),
  });
}

function notRunning(actor: Actor): Refusal {
  const state = ActorState[stateOf(actor)];
  return new Refusal("WRONG_ACTOR_STATE", `actor ${pathOf(metadataOf(actor))} is ${state}; resume it first`, {
    metadata: { state },
  });
}
