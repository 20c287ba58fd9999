import { z } from "zod";
import { CapacityService } from "../../../gen/berth/v1/capacity_pb.js";
import type { Lifecycle } from "../../control/lifecycle/operate.js";
import { resize } from "../../control/lifecycle/verbs.js";
import { beginEvacuation } from "../../domain/evacuation/evacuation.js";
import { command } from "../../domain/ledger.js";
import { setCordon, taintWorker } from "../../domain/workers/restrictions.js";
import { EVACUATION_SECONDS_MAX, TAINTS_MAX } from "../../model/limits.js";
import { itsActor, itsWorker, writes } from "../access.js";
import { type Endpoint, unary } from "../endpoint.js";
import { taintKey, taints, within } from "../validation/capacity.js";
import { cpuAndMemory, list, scopedRef, unscopedRef } from "../validation/common.js";
import { preview } from "../../control/evacuation-preview.js";

const EVACUATION_SECONDS_DEFAULT = 300;

export function capacityEndpoints(context: Lifecycle): Endpoint[] {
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
