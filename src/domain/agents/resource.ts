import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { conditionOf } from "../../model/conditions.js";
import { type Key, metadataOf } from "../../model/refs.js";
import { isConnected } from "../../model/worker.js";
import { command, type Ledger } from "../ledger.js";
import type { Resource } from "../resource.js";
import { workerNamed } from "../workers/assignments.js";
import { ASSIGNMENTS, timerKey, TIMERS, WORKERS } from "../workers/tables.js";
import { loseWorker } from "./attachment.js";
import { unbench } from "./benching.js";
import { expireRequest } from "./requests.js";
import { AGENT_REQUESTS } from "./tables.js";

const ON_TIMER: Record<TimerKind, ((ledger: Ledger, worker: Worker) => void) | undefined> = {
  [TimerKind.UNSPECIFIED]: undefined,
  [TimerKind.LOSE]: loseWorker,
  [TimerKind.UNBENCH]: unbench,
  // An evacuation reads its own timer.
  [TimerKind.EVACUATE]: undefined,
};

export const AGENT_RESOURCE: Resource = {
  tables: [AGENT_REQUESTS],
  due: (view, { nowMs, reprieveMs }) => [
    ...view
      .all(TIMERS)
      .filter(
        ({ kind, dueMs }) => ON_TIMER[kind] && dueMs + (kind === TimerKind.LOSE ? reprieveMs : 0) <= nowMs,
      )
      .map((timer) => command("fire timer", [], (ledger) => fireTimer(ledger, TIMERS.keyOf(timer)))),
    ...view
      .all(AGENT_REQUESTS)
      .filter(({ dueMs }) => dueMs <= nowMs)
      .map((asked) =>
        command("expire agent request", [], (ledger) => expireRequest(ledger, AGENT_REQUESTS.keyOf(asked))),
      ),
  ],
  audit(view, audit) {
    for (const worker of view.all(WORKERS)) {
      const { name } = metadataOf(worker);
      const flag = (message: string): void => audit.flag(`worker ${name}`, message);
      const lacksTimer = (kind: TimerKind): boolean => !view.get(TIMERS, timerKey(name, kind));
      if (
        worker.status?.agent &&
        !isConnected(worker) &&
        view.count(ASSIGNMENTS, name) > 0 &&
        lacksTimer(TimerKind.LOSE)
      )
        flag("is disconnected and holds slots, with no end to its grace period");
      if (conditionOf(worker, "Benched") && lacksTimer(TimerKind.UNBENCH)) flag("is benched with no end");
      const drift = conditionOf(worker, "Drifted");
      if (drift) flag(drift.message);
    }
    return undefined;
  },
};

function fireTimer(ledger: Ledger, key: Key): void {
  const timer = ledger.get(TIMERS, key);
  if (!timer || timer.dueMs > ledger.clock.nowMs) return;
  ledger.remove(TIMERS, timer);
  ON_TIMER[timer.kind]?.(ledger, workerNamed(ledger, timer.worker));
}
