import { create } from "@bufbuild/protobuf";
import { type Worker, WorkerSchema, WorkerState, WorkerStatusSchema } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { copyWith } from "../../model/copy.js";
import { workerWithDefaults } from "../../model/defaults.js";
import { sameLabels } from "../../model/labels.js";
import { metadataOf, present, type Ref } from "../../model/refs.js";
import { invalid, Refusal, type Violation } from "../../model/refusal.js";
import { endPauses, endSandboxes } from "../actors/endings.js";
import { dropEndedRuns } from "../crashes/crashes.js";
import type { Ledger } from "../ledger.js";
import { find, findGuarded, type Guard, insert, save } from "../objects.js";
import { announceWorker, saveStatus } from "./status.js";
import { WORKERS } from "./tables.js";
import { cancelTimer, runJob } from "./timers.js";

const { field } = WorkerSchema;
const IMMUTABLE = ["workerNamespace", "workerPool", "nodeName", "workerPod", "workerPodUid", "ips"] as const;

export function createWorker(ledger: Ledger, spec: Worker, createdBy = ""): Worker {
  const status = create(WorkerStatusSchema, {
    state: WorkerState.ACTIVE,
    observedEpoch: spec.epoch,
    createdBy,
  });
  return announceWorker(
    ledger,
    "worker created",
    insert(ledger, WORKERS, copyWith(workerWithDefaults(spec), { status })),
  );
}

export function updateWorker(ledger: Ledger, spec: Worker): Worker {
  const ref = metadataOf(spec);
  const before = findGuarded(ledger, WORKERS, ref, ref);
  checkUpdate(before, workerWithDefaults(spec));
  const { labels, epoch } = spec;
  if (epoch === before.epoch && sameLabels(labels, before.labels)) return before;

  // A rise from 0 only means that the controller has begun to count, and an agent says itself what it lost.
  const restarted = epoch > before.epoch && before.epoch > 0n && !before.status?.agent;
  save(ledger, WORKERS, {
    ...before,
    labels,
    epoch,
    status: { ...present(before.status), observedEpoch: epoch },
  });
  if (restarted) runJob(ledger, ref.name, TimerKind.RESTART, endEarlierEpochs);
  return announceWorker(
    ledger,
    restarted ? "worker restarted" : "worker updated",
    find(ledger, WORKERS, ref),
  );
}

export function endEarlierEpochs(ledger: Ledger, worker: Worker): boolean {
  const [{ name }, { epoch }] = [metadataOf(worker), worker];
  const cause = { reason: "WorkerRestarted", message: `worker ${name} restarted (epoch ${epoch})` };
  return endSandboxes(ledger, name, cause, ({ booking }) => present(booking).workerEpoch < epoch);
}

export function setWorkerState(ledger: Ledger, ref: Ref, state: WorkerState): Worker {
  const worker = find(ledger, WORKERS, ref);
  const status = present(worker.status);
  if (status.state === state) return worker;
  if (status.state === WorkerState.DRAINING) {
    throw new Refusal(
      "WORKER_DRAINING",
      `worker ${ref.name} is DRAINING, which is final; delete it and create it again to bring it back`,
    );
  }
  return announceWorker(ledger, "worker updated", saveStatus(ledger, worker, { state }), WorkerState[state]);
}

export function deleteWorker(ledger: Ledger, ref: Ref, guard: Guard | undefined): Worker {
  const worker = findGuarded(ledger, WORKERS, ref, guard);
  runJob(ledger, ref.name, TimerKind.DELETE, emptyAndRemove);
  return worker;
}

/** A worker that takes several turns to empty is DRAINING meanwhile, so that it gets no new actor. */
export function emptyAndRemove(ledger: Ledger, worker: Worker): boolean {
  const ref = metadataOf(worker);
  const { name } = ref;
  const cause = { reason: "WorkerDeleted", message: `worker ${name} was deleted` };
  // In this order, or an actor that is resuming from a pause would settle as paused before it crashed.
  const empty =
    endPauses(ledger, name, cause) && endSandboxes(ledger, name, cause) && dropEndedRuns(ledger, name);
  if (!empty) {
    setWorkerState(ledger, ref, WorkerState.DRAINING);
    return false;
  }
  for (const kind of Object.values(TimerKind)) if (typeof kind !== "string") cancelTimer(ledger, name, kind);
  ledger.remove(WORKERS, find(ledger, WORKERS, ref));
  announceWorker(ledger, "worker deleted", worker);
  return true;
}

function checkUpdate(before: Worker, spec: Worker): void {
  const violations = IMMUTABLE.filter((name) => String(before[name]) !== String(spec[name])).map(
    (name): Violation => ({
      field: `worker.${field[name].name}`,
      description: `cannot change from "${String(before[name])}"; only labels and epoch can`,
    }),
  );
  if (spec.epoch < before.epoch) {
    violations.push({ field: "worker.epoch", description: `cannot fall below ${before.epoch}` });
  }
  if (violations.length > 0) throw invalid(violations);
}
