import { create } from "@bufbuild/protobuf";
import {
  type Actor,
  ActorCrashSchema,
  type Salvage,
  SalvageSchema,
  SalvageState,
} from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import {
  type Assignment,
  CrashOutputSchema,
  type EndedRun,
  EndedRunSchema,
} from "../../../gen/berth/store/v1/store_pb.js";
import type { SandboxReport } from "../../../gen/berth/v1/agent_pb.js";
import { hostOf } from "../../model/actor.js";
import type { Cause } from "../../model/conditions.js";
import { hasFeatures, SALVAGE, snapshotFeaturesOf } from "../../model/features.js";
import { OUTPUT_BYTES_MAX } from "../../model/limits.js";
import { keyOf, metadataOf, present, refTo, unscoped } from "../../model/refs.js";
import { announce, withStatus } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { describeSnapshot, inStore, noteStore, snapshotRef, sweepDeleted } from "../snapshots/snapshots.js";
import { memberFor } from "../warm-pools/membership.js";
import { workerNamed } from "../workers/assignments.js";
import { WORKERS } from "../workers/tables.js";
import { CRASH_OUTPUTS, ENDED_RUNS } from "./tables.js";
import { sliceOf, isLast } from "../slices.js";

// What stays with a crash: where it happened, the end of the output, and the salvage of the run's volumes.

/** For an actor that is still on its worker. A pool's member holds nobody's work, so it gets no salvage. */
export function withCrash(ledger: Ledger, actor: Actor, { reason, message }: Cause): Actor {
  const [worker, sandboxId = ""] = [hostOf(actor), actor.status?.workerAssignment?.sandboxId];
  const crash = create(ActorCrashSchema, { message, crashTime: ledger.time, worker, sandboxId });
  if (!worker || memberFor(actor)) return withStatus(actor, { crash });
  // A lost worker is asked whatever its last agent could do, since it may come back with a newer one.
  if (reason !== "WorkerLost" && !canSalvage(ledger, worker)) return withStatus(actor, { crash });
  const generation = present(actor.status).lastAssignedGeneration + 1;
  const snapshot = describeSnapshot(
    ledger,
    actor,
    snapshotRef(sandboxId, generation, false, SnapshotFidelity.VOLUMES),
  );
  const noted = withStatus(noteStore(ledger, actor, worker), {
    lastAssignedGeneration: generation,
    crash: { ...crash, salvage: create(SalvageSchema, { snapshot }) },
  });
  return askForSalvage(ledger, noted);
}

/** Returns the actor, and leaves saving it to the caller. */
export function askForSalvage(ledger: Ledger, actor: Actor): Actor {
  const { uuid, generation, fidelity } = present(actor.status?.crash?.salvage?.snapshot);
  ledger.put(ENDED_RUNS, { ...crashedRun(actor), salvage: snapshotRef(uuid, generation, false, fidelity) });
  return withSalvage(actor, { state: SalvageState.PENDING, message: "" });
}

/** For an assignment that ends unconfirmed: an agent removes a run's files only when told that nobody wants them. */
export function noteEndedRun(ledger: Ledger, { worker, booking }: Assignment): void {
  const { sandboxId, actor, actorUid } = present(booking);
  if (ledger.get(ENDED_RUNS, { scope: worker, name: sandboxId })) return;
  if (canSalvage(ledger, worker))
    ledger.put(ENDED_RUNS, create(EndedRunSchema, { worker, sandboxId, actor, actorUid }));
}

/** The agent has saved or removed a run's files, or has failed to save them and leaves them where they are. */
export function finishEndedRun(ledger: Ledger, run: EndedRun, report: SandboxReport, failure: string): void {
  ledger.remove(ENDED_RUNS, run);
  if (!run.salvage && !report.snapshotUri) return;
  const actor = ledger.get(ACTORS, keyOf(present(run.actor)));
  // The actor was deleted, and its snapshots swept, while this one was being written.
  if (!actor || metadataOf(actor).uid !== run.actorUid) {
    sweepDeleted(ledger, run.actorUid, run.worker);
    return;
  }
  // The agent that reports may have other features, or another store, than the one that was there at the crash.
  const noted = report.snapshotUri ? noteStore(ledger, actor, run.worker) : actor;
  if (!run.salvage) {
    save(ledger, ACTORS, noted);
    return;
  }

  const heard = withOutput(ledger, noted, report.output);
  if (report.snapshotUri) {
    announce(ledger, "actor salvaged", actor);
    const features = snapshotFeaturesOf(workerNamed(ledger, run.worker));
    const written = { ...present(actor.status?.crash?.salvage?.snapshot), features };
    const snapshot = inStore(ledger, written, run.worker, report.snapshotUri);
    save(ledger, ACTORS, withSalvage(heard, { state: SalvageState.SAVED, snapshot }));
  } else if (failure) {
    announce(ledger, "salvage failed", actor, { reason: "SalvageFailed", message: failure });
    save(ledger, ACTORS, withSalvage(heard, { state: SalvageState.FAILED, message: failure }));
  } else {
    const message = canSalvage(ledger, run.worker)
      ? `worker ${run.worker} has no volumes that this run could have written to`
      : `the agent of worker ${run.worker} lacks the feature ${SALVAGE}`;
    save(ledger, ACTORS, withSalvage(heard, { state: SalvageState.NONE, message }));
  }
}

/** For a worker that is being deleted. Its salvages fail, since the files may still be on its disk. */
export function dropEndedRuns(ledger: Ledger, worker: string): boolean {
  const runs = sliceOf(ledger.each(ENDED_RUNS, worker));
  const keys = runs.filter(({ salvage }) => salvage).map(({ actor }) => keyOf(present(actor)));
  ledger.need(ACTORS, keys);
  for (const run of runs) ledger.remove(ENDED_RUNS, run);
  const message = `worker ${worker} was deleted before it had saved the files, which may still be in its data directory`;
  for (const key of keys)
    save(
      ledger,
      ACTORS,
      withSalvage(present(ledger.get(ACTORS, key)), { state: SalvageState.FAILED, message }),
    );
  return isLast(runs);
}

/** Keeps the end of a crashed actor's output. Returns the actor, and leaves saving it to the caller. */
export function withOutput(ledger: Ledger, actor: Actor, written: Uint8Array): Actor {
  const crash = actor.status?.crash;
  if (!crash || crash.outputBytes > 0 || written.length === 0 || memberFor(actor)) return actor;
  const output = written.slice(-OUTPUT_BYTES_MAX);
  ledger.put(CRASH_OUTPUTS, create(CrashOutputSchema, { actor: refTo(actor), output }));
  return withStatus(actor, { crash: { ...crash, outputBytes: output.length } });
}

/** Gives up all that stays with an actor's crash, if it has one. Returns the actor, and leaves saving it to the caller. */
export function forgetCrash(ledger: Ledger, actor: Actor): Actor {
  const crash = actor.status?.crash;
  if (!crash) return actor;
  if (crash.outputBytes > 0) ledger.remove(CRASH_OUTPUTS, create(CrashOutputSchema, { actor: refTo(actor) }));
  if (hasUnsavedFiles(actor) && ledger.get(WORKERS, unscoped(crash.worker)))
    ledger.put(ENDED_RUNS, crashedRun(actor));
  return withStatus(actor, { crash: undefined });
}

/** Whether the crashed run may have left files on its worker's disk that no snapshot holds. */
export function hasUnsavedFiles(actor: Actor): boolean {
  const state = actor.status?.crash?.salvage?.state;
  return state === SalvageState.PENDING || state === SalvageState.FAILED;
}

function canSalvage(ledger: Ledger, worker: string): boolean {
  return hasFeatures(workerNamed(ledger, worker), [SALVAGE]);
}

function crashedRun(actor: Actor): EndedRun {
  const { worker, sandboxId } = present(actor.status?.crash);
  return create(EndedRunSchema, { worker, sandboxId, actor: refTo(actor), actorUid: metadataOf(actor).uid });
}

function withSalvage(actor: Actor, changes: Partial<Salvage>): Actor {
  const crash = present(actor.status?.crash);
  return withStatus(actor, { crash: { ...crash, salvage: { ...present(crash.salvage), ...changes } } });
}
