import { z } from "zod";
import { Control, WorkerService } from "../../../gen/ateapi/service_pb.js";
import { type Worker, WorkerState } from "../../../gen/ateapi/worker_pb.js";
import { notFound } from "../../domain/objects.js";
import { registerWorker } from "../../domain/workers/registration.js";
import { createWorker, deleteWorker, setWorkerState, updateWorker } from "../../domain/workers/workers.js";
import { present, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { type Caller, hasRole, seesWorker } from "../caller.js";
import type { ApiContext, ApiObserver } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { ownWorkerSpec, requireOwnWorker } from "../own-node.js";
import { listOptions, listPage } from "../paging.js";
import { deleteOptions, unscopedRef, updateGuard } from "../validation/common.js";
import { registrationReport, workerSpec } from "../validation/worker.js";

export function workerEndpoints({ writer, queries, observer, sandboxClasses }: ApiContext): Endpoint[] {
  const { method } = Control;
  const named = z.object({ worker: unscopedRef });
  const setState =
    (state: WorkerState) =>
    async ({ worker }: { worker: Ref }): Promise<{ worker: Worker }> => ({
      worker: await writer.decide((ledger) => setWorkerState(ledger, worker, state)),
    });
  async function visibleWorker(caller: Caller, ref: Ref): Promise<Worker> {
    const worker = await lookUp(queries, "workers", ref);
    if (!seesWorker(caller, worker)) throw notFound("workers", ref);
    return worker;
  }

  return [
    unary(method.createWorker, z.object({ worker: workerSpec }), ({ worker }, { caller }) => {
      if (hasRole(caller, "controller")) return writer.decide((ledger) => createWorker(ledger, worker));
      const spec = ownWorkerSpec(caller, worker);
      return writer.decide((ledger) => createWorker(ledger, spec, caller.subject));
    }),
    unary(method.getWorker, named, ({ worker }, { caller }) => visibleWorker(caller, worker)),
    unary(method.listWorkers, z.object({ options: listOptions }), async ({ options }) => {
      const { records, nextPageToken } = await listPage(queries, "workers", "", options);
      return { workers: records, nextPageToken };
    }),
    unary(
      method.updateWorker,
      z.object({ worker: workerSpec.extend({ metadata: unscopedRef.extend(updateGuard) }) }),
      ({ worker }) => writer.decide((ledger) => updateWorker(ledger, worker)),
    ),
    unary(method.deleteWorker, named.extend({ options: deleteOptions }), ({ worker, options }) =>
      writer.decide((ledger) => deleteWorker(ledger, worker, options)),
    ),
    unary(method.drainWorker, named, setState(WorkerState.DRAINING)),
    unary(method.markWorkerAvailable, named, setState(WorkerState.ACTIVE)),
    unary(method.markWorkerUnavailable, named, setState(WorkerState.UNAVAILABLE)),
    unary(
      method.listWorkerActorAssignments,
      named.extend({ options: listOptions }),
      async ({ worker, options }, { caller }) => {
        await visibleWorker(caller, worker);
        const { records, nextPageToken } = await listPage(queries, "assignments", worker.name, options);
        return { actorAssignments: records.map(({ booking }) => present(booking)), nextPageToken };
      },
    ),
    unary(
      WorkerService.method.registerWorker,
      registrationReport(sandboxClasses),
      async (report, { caller }) => {
        try {
          const { worker, outcome } = await writer.decide((ledger) => {
            requireOwnWorker(ledger, caller, report.worker.name, present(report.defaultRuntime).sandboxClass);
            return registerWorker(ledger, report);
          });
          observer.registered(outcome);
          return { worker };
        } catch (error) {
          observeRefusal(observer, report.worker.name, error);
          throw error;
        }
      },
    ),
  ];
}

function observeRefusal(observer: ApiObserver, worker: string, error: unknown): void {
  const refusal = error instanceof Refusal ? error : undefined;
  if (refusal?.reason === "SANDBOX_CLASS_MISMATCH") {
    const { fixed_class: fixed = "", reported_class: reported = "" } = refusal.details.metadata ?? {};
    observer.registered("class_mismatch");
    observer.classMismatch(worker, fixed, reported);
  } else {
    observer.registered(refusal?.reason === "NOT_FOUND" ? "not_found" : "error");
  }
}
