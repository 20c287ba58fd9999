import { type Move, type Worker, WorkerState } from "../../../gen/ateapi/worker_pb.js";
import { PLAN_MOVES_MAX } from "../../model/limits.js";
import type { Ref } from "../../model/refs.js";
import { actorSize, NOTHING, plus, type Size } from "../../model/size.js";
import { resourcesOf } from "../actors/status.js";
import type { Ledger } from "../ledger.js";
import { find } from "../objects.js";
import { takeRoom } from "../workers/assignments.js";
import { WORKERS } from "../workers/tables.js";
import { setWorkerState } from "../workers/workers.js";
import { planEvacuation, residentsOf } from "./plan.js";

/** More than in other slices, since nothing is written. */
const PLANNED_PER_TURN_MAX = 400;

/** The dry run of an evacuation, as far as it has come. */
export interface Preview {
  readonly worker: Worker;
  readonly plan: readonly Move[];
  readonly unseen: readonly Ref[];
  /** The room that the plan takes on each worker. */
  readonly taken: ReadonlyMap<string, Size>;
}

/** Plans for a slice of the worker's residents, and changes nothing. Call it again until none is unseen. */
export function previewEvacuation(
  ledger: Ledger,
  ref: Ref,
  allowColdStart: boolean,
  earlier?: Preview,
): Preview {
  const worker = find(ledger, WORKERS, ref);
  const unseen = earlier?.unseen ?? residentsOf(ledger, ref.name).slice(0, PLAN_MOVES_MAX);
  const taken = new Map(earlier?.taken);
  const steps = ledger.rehearse((draft) => {
    for (const [name, size] of taken) takeRoom(draft, name, size);
    const draining = setWorkerState(draft, ref, WorkerState.DRAINING);
    return planEvacuation(draft, draining, unseen.slice(0, PLANNED_PER_TURN_MAX), { allowColdStart });
  });
  for (const { actor, move } of steps.filter(({ action }) => action === "move"))
    taken.set(move.worker, plus(taken.get(move.worker) ?? NOTHING, actorSize(resourcesOf(ledger, actor))));
  const plan = [...(earlier?.plan ?? []), ...steps.map(({ move }) => move)];
  return { worker, plan, unseen: unseen.slice(PLANNED_PER_TURN_MAX), taken };
}
