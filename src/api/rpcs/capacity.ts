import { z } from "zod";
import { CapacityService } from "../../../gen/berth/v1/capacity_pb.js";
import { preview } from "../../control/evacuation-preview.js";
import type { Lifecycle } from "../../control/lifecycle/operate.js";
import { resize } from "../../control/lifecycle/verbs.js";
import { retire } from "../../control/retire.js";
import { beginEvacuation } from "../../domain/evacuation/evacuation.js";
import { command } from "../../domain/ledger.js";
import { setCordon, taintWorker } from "../../domain/workers/restrictions.js";
import type { Candidate } from "../../model/candidate.js";
import { parseSelector } from "../../model/labels.js";
import { EVACUATION_SECONDS_MAX, TAINTS_MAX, WORKERS_RETIRED_AT_ONCE_MAX } from "../../model/limits.js";
import { itsActor, itsWorker, writes } from "../access.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { taintKey, taints, within } from "../validation/capacity.js";
import {
  cpuAndMemory,
  dnsLabel,
  labelSelector,
  list,
  optionalDnsLabel,
  optionalSubdomain,
  scopedRef,
  unscopedRef,
} from "../validation/common.js";

const EVACUATION_SECONDS_DEFAULT = 300;

export function capacityEndpoints(context: Lifecycle & Uses<"answers">): Endpoint[] {
  const { writer } = context;
  const { method } = CapacityService;
  const named = z.object({ worker: unscopedRef });
  const newSize = cpuAndMemory
    .unwrap()
    .refine(({ limits }) => limits.length, "must name cpu, memory or both");
  return [
    unary(
      method.resizeActor,
      writes(["editor"], itsActor),
      z.object({ actor: scopedRef, resources: newSize }),
      async (request, call) => ({
        actor: await resize(context, request, call),
      }),
    ),
    unary(
      method.taintWorker,
      writes(["admin"], itsWorker),
      named.extend({ add: taints, remove: list(taintKey, TAINTS_MAX) }),
      ({ worker, add, remove }) =>
        writer.run(
          command("taint worker", [], (ledger) => ({ worker: taintWorker(ledger, worker, add, remove) })),
        ),
    ),
    unary(method.cordonWorker, writes(["admin"], itsWorker), named, ({ worker }) =>
      writer.run(command("set cordon", [], (ledger) => ({ worker: setCordon(ledger, worker, true) }))),
    ),
    unary(method.uncordonWorker, writes(["admin"], itsWorker), named, ({ worker }) =>
      writer.run(command("set cordon", [], (ledger) => ({ worker: setCordon(ledger, worker, false) }))),
    ),
    unary(
      method.retireWorkers,
      writes(["controller"], undefined),
      z.object({
        sandboxClass: dnsLabel,
        count: within(1, WORKERS_RETIRED_AT_ONCE_MAX),
        workerNamespace: optionalDnsLabel,
        workerPool: optionalSubdomain,
        labelSelector,
      }),
      async ({ sandboxClass, count, workerNamespace, workerPool, labelSelector: terms }, { signal }) => {
        const matches = parseSelector(terms) ?? ((): boolean => true);
        const includes = ({ worker, sandboxClass: own }: Candidate): boolean =>
          own === sandboxClass &&
          (!workerNamespace || worker.workerNamespace === workerNamespace) &&
          (!workerPool || worker.workerPool === workerPool) &&
          matches(worker.labels);
        return { names: await retire(context, { count, includes }, signal) };
      },
    ),
    unary(
      method.evacuateWorker,
      writes(["admin"], itsWorker),
      named.extend({ timeoutSeconds: within(0, EVACUATION_SECONDS_MAX) }),
      ({ worker, timeoutSeconds, dryRun, allowColdStart }) => {
        const timeoutMs = 1000 * (timeoutSeconds || EVACUATION_SECONDS_DEFAULT);
        return dryRun
          ? preview(writer, worker, allowColdStart)
          : writer.run(
              command("evacuate worker", [], (ledger) => ({
                worker: beginEvacuation(ledger, worker, timeoutMs, allowColdStart),
              })),
            );
      },
    ),
  ];
}
