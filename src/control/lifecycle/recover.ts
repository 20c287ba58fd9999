import { randomUUID } from "node:crypto";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { EXTENSION_MS_MAX } from "../../domain/actors/operations.js";
import { askForSnapshots } from "../../domain/agents/requests.js";
import {
  awaitSalvage,
  recoverActor,
  type Recovered,
  recoverEmpty,
  requireCrashed,
  searcherFor,
} from "../../domain/crashes/recovery.js";
import type { Ledger } from "../../domain/ledger.js";
import { find, findGuarded } from "../../domain/objects.js";
import { keyOf, metadataOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { ControlPlane } from "../control-plane.js";

/** A worker that goes away changes nothing in the actor, so a wait for its salvage looks again this often. */
const LOOK_AGAIN_MS = 2000;

interface Request {
  readonly actor: Ref;
  readonly empty: boolean;
  readonly allowOlder: boolean;
}

export async function recover(
  plane: ControlPlane,
  request: Request,
  signal: AbortSignal,
): Promise<Recovered> {
  const { writer, answers } = plane;
  const { actor: ref, empty, allowOlder } = request;
  if (empty) return writer.decide((ledger) => recoverEmpty(ledger, findCrashed(ledger, ref)), [keyOf(ref)]);

  const { actor, worker } = await salvageSettled(plane, request, signal);
  // Guarded, since what the agent finds says nothing of a later crash.
  const same = (ledger: Ledger): Actor => findGuarded(ledger, "actors", ref, metadataOf(actor));
  const finish = (search?: Parameters<typeof recoverActor>[2]): Promise<Recovered> =>
    writer.decide((ledger) => recoverActor(ledger, same(ledger), search, allowOlder), [keyOf(ref)]);
  if (!worker) return finish();

  const id = randomUUID();
  const ask = (): Promise<boolean> =>
    writer.decide((ledger) => askForSnapshots(ledger, worker, actor, id)).then(() => true);
  const found = (await answers.to(id, EXTENSION_MS_MAX, signal, ask))?.found;
  if (found && !found.error) return finish({ worker, snapshots: found.snapshots });
  const why = found?.error ?? "it did not answer in time";
  throw new Refusal(
    "OPERATION_FAILED",
    `worker ${worker} could not search the snapshot store (${why}); nothing was changed, so retry`,
  );
}

/** The actor once no salvage of it is under way, and a worker that can search its snapshot store. */
function salvageSettled(
  { writer, waits }: ControlPlane,
  { actor: ref, allowOlder }: Request,
  signal: AbortSignal,
): Promise<{ actor: Actor; worker?: string }> {
  const untilMs = performance.now() + EXTENSION_MS_MAX;
  return waits.watching(keyOf(ref), async (wait, open) => {
    for (let retry = true; !signal.aborted && performance.now() < untilMs; retry = false) {
      const look = (ledger: Ledger): { actor: Actor; pending: boolean; worker?: string } => {
        const actor = findCrashed(ledger, ref);
        const pending = awaitSalvage(ledger, actor, { allowOlder, retry });
        if (!pending) return { actor, pending: false, worker: searcherFor(ledger, actor) };
        open();
        return { actor: pending, pending: true };
      };
      const seen = await writer.decide(look, [keyOf(ref)]);
      if (!seen.pending) return seen;
      await wait.movedOn(seen.actor, LOOK_AGAIN_MS, signal);
    }
    throw new Refusal("STILL_IN_FLIGHT", "the wait ended before the salvage, which goes on; call again");
  });
}

function findCrashed(ledger: Ledger, ref: Ref): Actor {
  const actor = find(ledger, "actors", ref);
  requireCrashed(actor);
  return actor;
}
