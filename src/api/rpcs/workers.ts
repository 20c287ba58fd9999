import { z } from "zod";
import { Control, WorkerService } from "../../../gen/ateapi/service_pb.js";
import { type Worker, WorkerState } from "../../../gen/ateapi/worker_pb.js";
import { command } from "../../domain/ledger.js";
import { notFound } from "../../domain/objects.js";
import { registerWorker } from "../../domain/workers/registration.js";
import { ASSIGNMENTS, WORKERS } from "../../domain/workers/tables.js";
import { createWorker, deleteWorker, setWorkerState, updateWorker } from "../../domain/workers/workers.js";
import { present, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { itsWorker, reads, writes } from "../access.js";
import { type Caller, hasRole, seesWorker } from "../caller.js";
import type { ApiObserver, Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { ownWorkerSpec, requireOwnWorker } from "../own-node.js";
import { listOptions, listPage } from "../paging.js";
import { deleteOptions, unscopedRef, updateGuard } from "../validation/common.js";
import { registrationReport, workerSpec } from "../validation/worker.js";

export function workerEndpoints({
  writer,
  queries,
  observer,
  sandboxClasses,
}: Uses<"writer" | "queries" | "observer" | "sandboxClasses">): Endpoint[] {
  const { method } = Control;
  const named = z.object({ worker: unscopedRef });
  const setState =
    (state: WorkerState) =>
    async ({ worker }: { worker: Ref }): Promise<{ worker: Worker }> => ({
      worker: await writer.run(
        command("set worker state", [], (ledger) => setWorkerState(ledger, worker, state)),
      ),
    });
  async function visibleWorker(caller: Caller, ref: Ref): Promise<Worker> {
    const worker = await lookUp(queries, WORKERS, ref);
    if (!seesWorker(caller, worker)) throw notFound(WORKERS, ref);
    return worker;
  }

  return [
    unary(
      method.createWorker,
      writes(["controller", "agent"], ({ worker }) => worker?.metadata),
      z.object({ worker: workerSpec }),
      ({ worker }, { caller }) => {
        const [spec, createdBy] = hasRole(caller, "controller")
          ? [worker]
          : [ownWorkerSpec(caller, worker), caller.subject];
        return writer.run(command("create worker", [], (ledger) => createWorker(ledger, spec, createdBy)));
      },
    ),
    unary(method.getWorker, reads(["controller", "agent"], itsWorker), named, ({ worker }, { caller }) =>
      visibleWorker(caller, worker),
    ),
    unary(
      method.listWorkers,
      reads(["controller"]),
      z.object({ options: listOptions }),
      async ({ options }) => {
        const { records, nextPageToken } = await listPage(queries, WORKERS, "", options);
        return { workers: records, nextPageToken };
      },
    ),
    unary(
      method.updateWorker,
      writes(["controller"], ({ worker }) => worker?.metadata),
      z.object({ worker: workerSpec.extend({ metadata: unscopedRef.extend(updateGuard) }) }),
      ({ worker }) => writer.run(command("update worker", [], (ledger) => updateWorker(ledger, worker))),
    ),
    unary(
      method.deleteWorker,
      writes(["controller"], itsWorker),
      named.extend({ options: deleteOptions }),
      ({ worker, options }) =>
        writer.run(command("delete worker", [], (ledger) => deleteWorker(ledger, worker, options))),
    ),
    unary(method.drainWorker, writes(["controller"], itsWorker), named, setState(WorkerState.DRAINING)),
    unary(method.markWorkerAvailable, writes(["controller"], itsWorker), named, setState(WorkerState.ACTIVE)),
    unary(
      method.markWorkerUnavailable,
      writes(["controller"], itsWorker),
      named,
      setState(WorkerState.UNAVAILABLE),
    ),
    unary(
      method.listWorkerActorAssignments,
      reads(["controller", "agent"], itsWorker),
      named.extend({ options: listOptions }),
      async ({ worker, options }, { caller }) => {
        await visibleWorker(caller, worker);
        const { records, nextPageToken } = await listPage(queries, ASSIGNMENTS, worker.name, options);
        return { actorAssignments: records.map(({ booking }) => present(booking)), nextPageToken };
      },
    ),
    unary(
      WorkerService.method.registerWorker,
      writes(["agent"], itsWorker),
      registrationReport(sandboxClasses),
      async (report, { caller }) => {
        try {
          const { worker, outcome } = await writer.run(
            command("register worker", [], (ledger) => {
              requireOwnWorker(
                ledger,
                caller,
                report.worker.name,
                present(report.defaultRuntime).sandboxClass,
              );
              return registerWorker(ledger, report);
            }),
          );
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
