import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import { type Cause, conditionOf, trueBecause, withCondition, without } from "../../model/conditions.js";
import { metadataOf, present } from "../../model/refs.js";
import type { Ledger } from "../ledger.js";
import { announceWorker, saveStatus } from "../workers/status.js";
import { setTimer } from "../workers/timers.js";

// A worker that fails every start stays empty, so `spread` would send it every actor. Benching stops that.

/** The first benching lasts a third of the grace period. By default they run from 10 s to over 5 minutes. */
const BENCH_DOUBLINGS_MAX = 5;

export function bench(ledger: Ledger, worker: Worker, cause: Cause): void {
  if (conditionOf(worker, "Benched")) return;
  const { conditions, agent } = present(worker.status);
  const { benchings } = present(agent);
  const benchMs = (ledger.settings.workerGraceMs / 3) * 2 ** Math.min(benchings, BENCH_DOUBLINGS_MAX);
  setTimer(ledger, metadataOf(worker).name, TimerKind.UNBENCH, ledger.clock.nowMs + benchMs);
  saveStatus(ledger, announceWorker(ledger, "worker benched", worker, cause), {
    conditions: withCondition(conditions, trueBecause("Benched", cause), ledger.time),
    agent: { ...present(agent), benchings: benchings + 1 },
  });
}

export function unbench(ledger: Ledger, worker: Worker): true {
  const conditions = without(present(worker.status).conditions, "Benched");
  saveStatus(ledger, announceWorker(ledger, "worker unbenched", worker), { conditions });
  return true;
}

/** After a start that works, the next benching is as short as the first. */
export function resetFailures(ledger: Ledger, worker: Worker): void {
  const agent = present(worker.status?.agent);
  if (agent.benchings > 0) saveStatus(ledger, worker, { agent: { ...agent, benchings: 0 } });
}
