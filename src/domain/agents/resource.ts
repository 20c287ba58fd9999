import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { conditionOf } from "../../model/conditions.js";
import { metadataOf } from "../../model/refs.js";
import { isConnected } from "../../model/worker.js";
import { command } from "../ledger.js";
import type { Resource } from "../resource.js";
import { ASSIGNMENTS, timerKey, TIMERS, WORKERS } from "../workers/tables.js";
import { expireLease } from "./leases.js";
import { expireRequest } from "./requests.js";
import { AGENT_REQUESTS } from "./tables.js";

export const AGENT_RESOURCE: Resource = {
  tables: [AGENT_REQUESTS],
  due: (view, { nowMs, expiredLeases }) => [
    ...expiredLeases.map(([replica, renewedMs]) => expireLease(replica, renewedMs)),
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
