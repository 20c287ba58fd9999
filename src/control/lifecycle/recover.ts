import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { EXTENSION_MS_MAX } from "../../domain/actors/operations.js";
import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { askForSnapshots } from "../../domain/agents/requests.js";
import {
  awaitSalvage,
  recoverActor,
  type Recovered,
  recoverEmpty,
  requireCrashed,
  type Search,
  searcherFor,
  type Terms,
} from "../../domain/crashes/recovery.js";
import { command, type Ledger } from "../../domain/ledger.js";
import { find, findGuarded } from "../../domain/objects.js";
import { metadataOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { ControlPlane } from "../control-plane.js";

/** A worker that goes away changes nothing in the actor, so a wait for its salvage looks again this often. */
const LOOK_AGAIN_MS = 2000;

interface Request extends Terms {
  readonly actor: Ref;
  readonly empty: boolean;
}

type Server = Pick<ControlPlane, "writer" | "waits" | "answers">;

export async function recover(server: Server, request: Request, signal: AbortSignal): Promise<Recovered> {
  const { writer, answers } = server;
  const { actor: ref, empty } = request;
  const run = (decide: (ledger: Ledger) => Recovered): Promise<Recovered> =>
    writer.run(command("recover", [actorRow(ref)], decide));
  if (empty) return run((ledger) => recoverEmpty(ledger, findCrashed(ledger, ref)));

  const { actor, worker } = await salvageSettled(server, request, signal);
  // Guarded, since what the agent finds says nothing of a later crash.
  const finish = (search?: Search): Promise<Recovered> =>
    run((ledger) =>
      recoverActor(ledger, findGuarded(ledger, ACTORS, ref, metadataOf(actor)), search, request),
    );
  if (!worker) return finish();

  const found = await answers.expecting(EXTENSION_MS_MAX, signal, async (id, answered) => {
    await writer.run(
      command("ask for snapshots", [], (ledger) => askForSnapshots(ledger, worker, actor, id)),
    );
    return (await answered)?.found;
  });
  if (found && !found.error) return finish({ worker, snapshots: found.snapshots });
  const why = found?.error ?? "it did not answer in time";
  throw new Refusal(
    "OPERATION_FAILED",
    `worker ${worker} could not search the snapshot store (${why}); nothing was changed, so retry`,
  );
}

/** The actor once no salvage of it is under way, and a worker that can search its snapshot store. */
function salvageSettled(
  { writer, waits }: Server,
  { actor: ref, allowOlder }: Request,
  signal: AbortSignal,
): Promise<{ actor: Actor; worker?: string }> {
  const untilMs = performance.now() + EXTENSION_MS_MAX;
  return waits.watching(ref, async (wait) => {
    for (let retry = true; !signal.aborted && performance.now() < untilMs; retry = false) {
      const look = (ledger: Ledger): { actor: Actor; pending: boolean; worker?: string } => {
        const actor = findCrashed(ledger, ref);
        const pending = awaitSalvage(ledger, actor, { allowOlder, retry });
        return pending
          ? { actor: pending, pending: true }
          : { actor, pending: false, worker: searcherFor(ledger, actor) };
      };
      const seen = await writer.run(command("await salvage", [actorRow(ref)], look));
      if (!seen.pending) return seen;
      await wait.movedOn(seen.actor, LOOK_AGAIN_MS, signal);
    }
    throw new Refusal("STILL_IN_FLIGHT", "the wait ended before the salvage, which goes on; call again");
  });
}

function findCrashed(ledger: Ledger, ref: Ref): Actor {
  const actor = find(ledger, ACTORS, ref);
  requireCrashed(actor);
  return actor;
}
