import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import type { View } from "../../ledger/memory.js";
import { keyOf, metadataOf, present, unscoped } from "../../model/refs.js";
import { templateClass, workerClass } from "../../model/sandbox-class.js";
import {
  actorSize,
  describeSize,
  fits,
  isNamedResource,
  lacks,
  larger,
  NOTHING,
  plus,
  resourcesIn,
  sameSize,
  workerSize,
} from "../../model/size.js";
import { loseWorker } from "../agents/attachment.js";
import { unbench } from "../agents/benching.js";
import { actorPath, type Audit, auditWorkersExist } from "../audit.js";
import { serveFrom } from "../queue/serving.js";
import type { Resource } from "../resource.js";
import { TEMPLATES } from "../templates/tables.js";
import { assignmentKeyOf, bookedSize } from "./assignments.js";
import { ASSIGNMENTS, FLEET, TIMERS, WORKERS } from "./tables.js";
import { fireTimer, type WorkerJob } from "./timers.js";
import { emptyAndRemove, endEarlierEpochs } from "./workers.js";

const JOBS: Record<TimerKind, WorkerJob | undefined> = {
  [TimerKind.UNSPECIFIED]: undefined,
  [TimerKind.LOSE]: loseWorker,
  [TimerKind.UNBENCH]: unbench,
  // An evacuation reads its own timer.
  [TimerKind.EVACUATE]: undefined,
  [TimerKind.SERVE_QUEUE]: serveFrom,
  [TimerKind.RESTART]: endEarlierEpochs,
  [TimerKind.DELETE]: emptyAndRemove,
};

export const WORKER_RESOURCE: Resource = {
  tables: [WORKERS, ASSIGNMENTS, TIMERS],
  indexes: [FLEET],
  due: (view, { nowMs, reprieveMs }) =>
    view.all(TIMERS).flatMap(({ worker, kind, dueMs }) => {
      const job = JOBS[kind];
      return job && dueMs + (kind === TimerKind.LOSE ? reprieveMs : 0) <= nowMs
        ? fireTimer(worker, kind, job)
        : [];
    }),
  audit(view, audit) {
    for (const table of [ASSIGNMENTS, TIMERS]) auditWorkersExist(view, audit, table);
    for (const worker of view.all(WORKERS)) auditWorker(view, audit, worker);
    const tickOff = audit.expectActors(
      view.all(ASSIGNMENTS).filter(({ booking }) => !booking?.releasing),
      ({ worker, booking }) => [
        `worker ${worker}`,
        `has an assignment for ${actorPath(present(booking))}, which is not there`,
      ],
    );
    return (actor, flag) => {
      const key = assignmentKeyOf(actor);
      if (!key) return;
      const [assignment, worker] = [view.get(ASSIGNMENTS, key), view.get(WORKERS, unscoped(key.scope))];
      const template = view.get(TEMPLATES, keyOf(present(actor.actorTemplate)));
      const size = actorSize(actor.status?.desiredResources ?? template?.resources);
      if (assignment && template && !fits(size, bookedSize(assignment)))
        flag(`needs ${describeSize(size)}, and less is booked`);
      if (!tickOff(assignment)) flag(`worker ${key.scope} has no assignment for it`);
      if (worker && template && workerClass(worker) !== templateClass(template))
        flag(
          `needs class ${templateClass(template)} but is on worker ${key.scope}, which is not of that class`,
        );
    };
  },
};

function auditWorker(view: View, audit: Audit, worker: Worker): void {
  const { name } = metadataOf(worker);
  const allocated = workerSize(worker.status?.allocated);
  const sum = view.inScope(ASSIGNMENTS, name).map(bookedSize).reduce(plus, NOTHING);
  if (!sameSize(allocated, sum))
    audit.flag(
      `worker ${name}`,
      `shows ${describeSize(allocated)} allocated, but its assignments sum to ${describeSize(sum)}`,
    );
  // A worker may register less than it holds. Format 1 kept no note of that, so cpu and memory cannot be judged.
  const most = larger(workerSize(worker.status?.capacity), workerSize(worker.status?.overbooked));
  for (const resource of resourcesIn(allocated).filter(
    (each) => isNamedResource(each) && lacks(most, allocated, each),
  ))
    audit.flag(`worker ${name}`, `has been booked past its capacity of ${resource}`);
  if (worker.status?.restorableRuntimes.some(({ sandboxClass }) => sandboxClass !== workerClass(worker)))
    audit.flag(`worker ${name}`, "has runtimes of more than one class");
}
