import { startSeeded } from "../bulk.js";
import type { Case, Schedule } from "../case.js";
import { Churn, indexes } from "../churn.js";
import { WARM_UP_SECONDS } from "../compare.js";
import { auditLedger } from "../ledger.js";
import { Kubernetes } from "../kubernetes.js";
import { resumeActor } from "../lifecycle.js";
import { measure, type Round } from "../load.js";
import { figure, ratioAtLeast, table, withRange } from "../report.js";
import type { Server } from "../servers.js";
import { median } from "../statistics.js";
import { cpuSeconds, peakResidentMegabytes } from "../usage.js";

const WORKERS = 1_000;
/** On each side, warm-up included: some 60% of the fleet's room. */
const PLACEMENTS = 18_000;
const RATIO_MIN = 20;

type Turn = Pick<Round, "callsPerSecond" | "serverCpu">;

export const kube: Case = {
  name: "kube",
  summary: "placements on 1,000 workers, beside kube-scheduler binding pods on 1,000 nodes",
  onlyIfNamed: true,
  run,
};

async function run({ rounds }: Schedule): Promise<string[]> {
  const perTurn = Math.floor(PLACEMENTS / (rounds + 1));
  const contents = { workers: WORKERS, actors: perTurn * (rounds + 1) };
  const server = await startSeeded(contents);
  await warmUp(server, contents.actors);
  let placed = 0;
  const call = async (): Promise<void> => void (await resumeActor(server.connection, placed++));

  const lines = await Kubernetes.with(WORKERS, contents.actors, async (cluster) => {
    // The first turn, which holds the scheduler's start, is not counted.
    const turns: { scheduler: Turn; berth: Turn }[] = [];
    for (let turn = 1; turn <= rounds + 1; turn++) {
      const scheduler = await bindUntil(cluster, turn * perTurn);
      turns.push({ scheduler, berth: await measure({ server, call }, Infinity, perTurn) });
    }
    const berth = turns.slice(1).map((turn) => turn.berth);
    const scheduler = turns.slice(1).map((turn) => turn.scheduler);
    const rates = table([
      ["", "placements/s (range)", "CPU", "peak MB"],
      row("Berth", berth, [server.pid]),
      row("Kubernetes", scheduler, cluster.pids),
    ]);
    await cluster.audit(contents.actors);
    return [...rates, ratioAtLeast("ratio", { rounds: berth }, { rounds: scheduler }, RATIO_MIN)];
  });
  const ledger = await auditLedger(server.connection, { ...contents, assignments: contents.actors });
  await server.stop();
  return [
    `medians of ${rounds} x ${figure(perTurn, 0)} placements`,
    ...lines,
    `all ${figure(contents.actors, 0)} pods are bound; ledger sound: ${ledger}`,
  ];
}

/** Leaves every actor suspended. */
async function warmUp(server: Server, actors: number): Promise<void> {
  const load = new Churn(indexes(actors));
  await load.settle(server.connection, WORKERS);
  await measure({ server, call: () => load.call(server.connection) }, WARM_UP_SECONDS);
  await load.settle(server.connection, 0);
}

async function bindUntil(cluster: Kubernetes, bound: number): Promise<Turn> {
  const cpu = (): number => cluster.pids.reduce((sum, pid) => sum + cpuSeconds(pid), 0);
  const before = { bound: cluster.bound(), cpu: cpu(), ms: performance.now() };
  await cluster.runUntil(bound);
  const seconds = (performance.now() - before.ms) / 1000;
  return {
    callsPerSecond: (cluster.bound() - before.bound) / seconds,
    serverCpu: (cpu() - before.cpu) / seconds,
  };
}

function row(label: string, turns: readonly Turn[], pids: readonly number[]): string[] {
  const rates = turns.map((turn) => turn.callsPerSecond);
  const cpu = median(turns.map((turn) => turn.serverCpu));
  const megabytes = pids.reduce((sum, pid) => sum + peakResidentMegabytes(pid), 0);
  return [label, withRange(rates, 0), `${figure(cpu * 100, 0)}%`, figure(megabytes, 0)];
}
