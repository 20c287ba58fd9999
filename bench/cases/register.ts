import { RegisterWorkerRequestSchema, type Worker } from "../../gen/ateapi/worker_pb.js";
import { Control, WorkerService } from "../../gen/ateapi/service_pb.js";
import { startSeeded } from "../bulk.js";
import type { Case, Contender, Schedule } from "../case.js";
import { indexes } from "../churn.js";
import { finish, timeInTurn } from "../compare.js";
import { frame } from "../connection.js";
import { auditLedger } from "../ledger.js";
import { repeat } from "../load.js";
import { figure, method, ratesTable, ratioAtLeast } from "../report.js";
import { classOf, createWorker, registration, WORKER_SLOTS, workerName } from "../seed.js";
import { type Server, startNoop } from "../servers.js";

const WORKERS = 10_000;
/** A worker is created at version 1, and only its first registration changes it. */
const REGISTERED_VERSION = 2n;

export const register: Case = {
  name: "register",
  summary: "repeated registrations, and 10,000 first registrations at once, beside a no-op server",
  run,
};

async function run(schedule: Schedule): Promise<string[]> {
  const contents = { workers: WORKERS, actors: 1 };
  const [server, noopServer] = await Promise.all([startSeeded(contents), startNoop()]);
  const { connection } = server;
  const requests = indexes(WORKERS).map((index) => frame(RegisterWorkerRequestSchema, registration(index)));

  /** Each call is for the next worker, so any `WORKERS` calls in a row cover the fleet once. */
  function side(label: string, target: Server, check: typeof checkRegistered): Contender {
    let calls = 0;
    async function call(): Promise<void> {
      const index = calls++ % WORKERS;
      const request = requests[index] as Buffer;
      check((await target.connection.send(WorkerService.method.registerWorker, request)).worker, index);
    }
    return { label, server: target, call };
  }
  const noop = side("no-op server", noopServer, (worker) => {
    if (worker) throw new Error("the no-op server answered with a worker");
  });
  const repeated = side("repeated", server, checkRegistered);
  const first: Contender = {
    ...side("first", server, checkRegistered),
    burstCalls: WORKERS,
    prepare: () =>
      repeat(WORKERS, async (index) => {
        await connection.call(Control.method.deleteWorker, { worker: { name: workerName(index) } });
        await createWorker(connection, index);
      }),
    audit: () => auditLedger(connection, { ...contents, assignments: 0 }),
  };

  const [steadyNoop, steady] = await timeInTurn([noop, repeated], schedule);
  const [burstNoop, burst] = await timeInTurn([{ ...noop, burstCalls: WORKERS }, first], schedule);
  return [
    method(schedule),
    ...ratesTable([steady, steadyNoop]),
    ratioAtLeast("repeated registrations", steady, steadyNoop, 0.4),
    "",
    `${figure(WORKERS, 0)} calls at once; medians of ${schedule.rounds} bursts`,
    ...ratesTable([burst, burstNoop]),
    ratioAtLeast("first registrations", burst, burstNoop, 0.25),
    ...(await finish(first, noop)),
  ];
}

function checkRegistered(worker: Worker | undefined, index: number): void {
  const name = workerName(index);
  if (worker?.metadata?.name !== name) throw new Error(`the answer for ${name} was about another, or none`);
  const { capacity, defaultRuntime } = worker.status ?? {};
  if (capacity?.actors !== WORKER_SLOTS || defaultRuntime?.sandboxClass !== classOf(index))
    throw new Error(`${name} does not have the capacity and class that it registered`);
  if (worker.metadata.version !== REGISTERED_VERSION)
    throw new Error(`${name} has version ${worker.metadata.version}, so it did not change exactly once`);
}
