import { equals } from "@bufbuild/protobuf";
import type { SandboxRuntime } from "../../../gen/ateapi/common_pb.js";
import {
  type RegisterWorkerRequest,
  type Worker,
  type WorkerResources,
  type WorkerStatus,
  WorkerStatusSchema,
} from "../../../gen/ateapi/worker_pb.js";
import { copyWith } from "../../model/copy.js";
import { present } from "../../model/refs.js";
import { checkClass, workerClass } from "../../model/sandbox-class.js";
import { describeSize, fits, sameSize, workerSize } from "../../model/size.js";
import type { Ledger } from "../ledger.js";
import { find, save } from "../objects.js";
import { announceWorker } from "./status.js";
import { WORKERS } from "./tables.js";

export interface Registration {
  readonly worker: Worker;
  readonly outcome: "first" | "changed" | "unchanged";
}

/** Replaces a worker's capacity and runtimes. Capacity below what is booked evicts no one. */
export function registerWorker(ledger: Ledger, report: RegisterWorkerRequest): Registration {
  const ref = present(report.worker);
  const worker = find(ledger, WORKERS, ref);
  const defaultRuntime = withSortedAttributes(present(report.defaultRuntime));
  const restorableRuntimes = report.restorableRuntimes.map(withSortedAttributes);
  checkClass(worker, defaultRuntime, restorableRuntimes);

  const before = present(worker.status);
  // The same amounts, written another way or in another order, are no change.
  const sameCapacity = before.capacity && sameSize(workerSize(before.capacity), workerSize(report.capacity));
  const status = copyWith(before, {
    capacity: sameCapacity ? before.capacity : report.capacity,
    overbooked: sameCapacity ? before.overbooked : overbookedOf(before, report),
    defaultRuntime,
    restorableRuntimes,
  });
  if (equals(WorkerStatusSchema, before, status)) return { worker, outcome: "unchanged" };

  const registered = save(ledger, WORKERS, { ...worker, status });
  return {
    worker: announceWorker(
      ledger,
      "worker registered",
      registered,
      describeSize(workerSize(report.capacity)),
    ),
    outcome: workerClass(worker) === undefined ? "first" : "changed",
  };
}

function overbookedOf(
  { allocated }: WorkerStatus,
  { capacity }: RegisterWorkerRequest,
): WorkerResources | undefined {
  return fits(workerSize(allocated), workerSize(capacity)) ? undefined : allocated;
}

function withSortedAttributes(runtime: SandboxRuntime): SandboxRuntime {
  if (!runtime.version) return runtime;
  const attributes = runtime.version.attributes.toSorted((a, b) => (a.key < b.key ? -1 : 1));
  return { ...runtime, version: { ...runtime.version, attributes } };
}
