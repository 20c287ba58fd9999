import { EvacuationState, type Worker } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { isChangeOf } from "../../ledger/codec.js";
import { metadataOf } from "../../model/refs.js";
import { command } from "../ledger.js";
import type { Resource, Step } from "../resource.js";
import { timerKey, TIMERS, WORKERS } from "../workers/tables.js";
import { tendEvacuation } from "./evacuation.js";

/** Going through all of a blocked worker's residents takes many turns, so most ticks only glance at it. */
const TICKS_BETWEEN_SEARCHES = 10;

/** An evacuation is a field of its worker and a timer, so it has no table of its own. */
export const EVACUATION_RESOURCE: Resource = {
  stepAfter: (change) =>
    isChangeOf(WORKERS, change) && isEvacuating(change.record) ? evacuationStep(change.key.name) : undefined,
  steps: (view, tick) =>
    Array.from(
      view.names(TIMERS, String(TimerKind.EVACUATE)),
      tick % TICKS_BETWEEN_SEARCHES === 0 ? evacuationStep : glanceStep,
    ),
  audit(view, audit) {
    for (const { name } of view.all(WORKERS).filter(isEvacuating).map(metadataOf))
      if (!view.get(TIMERS, timerKey(name, TimerKind.EVACUATE)))
        audit.flag(`worker ${name}`, "is being evacuated with no deadline");
    return undefined;
  },
};

function isEvacuating({ status }: Worker): boolean {
  return status?.evacuation?.state === EvacuationState.RUNNING;
}

function evacuationStep(worker: string): Step {
  return { subject: worker, ...command("tend evacuation", [], (ledger) => tendEvacuation(ledger, worker)) };
}

function glanceStep(worker: string): Step {
  return {
    subject: worker,
    ...command("glance at evacuation", [], (ledger) => tendEvacuation(ledger, worker, "glance")),
  };
}
