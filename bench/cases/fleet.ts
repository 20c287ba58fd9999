import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { allAttached, resumeToReady, startAgents } from "../agents.js";
import type { Case } from "../case.js";
import type { Connection } from "../connection.js";
import { auditLedger, eachActor } from "../ledger.js";
import { repeat } from "../load.js";
import { ATESPACE } from "../names.js";
import { figure, under } from "../report.js";
import { seedActors } from "../seed.js";
import { startBerth } from "../servers.js";
import { peakResidentMegabytes } from "../usage.js";

const AGENTS = 10_000;
const ACTORS = 10_000;
const RESIDENT_MEGABYTES_MAX = 1000;
/** The server's default. */
const GRACE_SECONDS = 30;

export const fleet: Case = {
  name: "fleet",
  summary: "10,000 agents with 10,000 running actors, through a restart and a crash of the server",
  run,
};

async function run(): Promise<string[]> {
  let server = await startBerth();
  let address: string | undefined = server.address;
  const agents = await startAgents(server.connection, AGENTS, () => address);
  await seedActors(server.connection, ACTORS);
  await repeat(ACTORS, (index) => resumeToReady(server.connection, index));

  const lines: string[] = [];
  const peaks = [peakResidentMegabytes(server.pid)];
  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    const start = performance.now();
    address = undefined;
    server = await server.restart(signal);
    address = server.address;
    const downSeconds = (performance.now() - start) / 1000;
    await allAttached(agents);
    const back = under("all agents back in", (performance.now() - start) / 1000, GRACE_SECONDS, "s");
    lines.push(`${signal}: listening again in ${figure(downSeconds, 1)} s; ${back}`);
    peaks.push(peakResidentMegabytes(server.pid));
    await checkAllRunning(server.connection);
  }
  const audit = await auditLedger(server.connection, {
    workers: AGENTS,
    actors: ACTORS,
    assignments: ACTORS,
  });
  for (const agent of agents) agent.stop();
  await server.stop();
  return [
    ...lines,
    `peak MB of each server: ${peaks.map((peak) => figure(peak, 0)).join(", ")}`,
    under("memory", Math.max(...peaks), RESIDENT_MEGABYTES_MAX, "MB"),
    `no actor crashed; ledger sound: ${audit}`,
  ];
}

async function checkAllRunning(connection: Connection): Promise<void> {
  let running = 0;
  await eachActor(connection, ATESPACE, ({ status }) => {
    if (status?.crash) throw new Error(`an actor crashed: ${status.crash.message}`);
    if (status?.state === ActorState.RUNNING) running++;
  });
  if (running !== ACTORS) throw new Error(`only ${running} of ${ACTORS} actors outlived the restart`);
}
