import { z } from "zod";
import { CapacityService } from "../../../gen/berth/v1/capacity_pb.js";
import { operate } from "../../control/lifecycle/operate.js";
import { resizeActor } from "../../domain/actors/resize.js";
import { beginEvacuation, previewEvacuation } from "../../domain/evacuation/evacuation.js";
import { find } from "../../domain/objects.js";
import { setCordon, taintWorker } from "../../domain/workers/restrictions.js";
import { TAINTS_MAX } from "../../model/limits.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { taintKey, taints, within } from "../validation/capacity.js";
import { list, resources, scopedRef, unscopedRef } from "../validation/common.js";

const EVACUATION_SECONDS_DEFAULT = 300;
const EVACUATION_SECONDS_MAX = 24 * 3600;

export function capacityEndpoints(context: ApiContext): Endpoint[] {
  const { writer } = context;
  const { method } = CapacityService;
  const named = z.object({ worker: unscopedRef });
  const newSize = resources.unwrap().refine(({ limits }) => limits.length, "must name cpu, memory or both");
  return [
    unary(method.resizeActor, z.object({ actor: scopedRef, resources: newSize }), async (request, call) => ({
      actor: await operate(context, call, {
        operation: "resize",
        actor: request.actor,
        act: (ledger, actor) => resizeActor(ledger, actor, request.resources),
      }),
    })),
    unary(
      method.taintWorker,
      named.extend({ add: taints, remove: list(taintKey, TAINTS_MAX) }),
      ({ worker, add, remove }) =>
        writer.decide((ledger) => ({ worker: taintWorker(ledger, worker, add, remove) })),
    ),
    unary(method.cordonWorker, named, ({ worker }) =>
      writer.decide((ledger) => ({ worker: setCordon(ledger, worker, true) })),
    ),
    unary(method.uncordonWorker, named, ({ worker }) =>
      writer.decide((ledger) => ({ worker: setCordon(ledger, worker, false) })),
    ),
    unary(
      method.evacuateWorker,
      named.extend({ timeoutSeconds: within(0, EVACUATION_SECONDS_MAX) }),
      ({ worker, timeoutSeconds, dryRun, allowColdStart }) =>
        writer.decide((ledger) =>
          dryRun
            ? {
                worker: find(ledger, "workers", worker),
                plan: previewEvacuation(ledger, worker, allowColdStart),
              }
            : {
                worker: beginEvacuation(
                  ledger,
                  worker,
                  1000 * (timeoutSeconds || EVACUATION_SECONDS_DEFAULT),
                  allowColdStart,
                ),
              },
        ),
    ),
  ];
}
