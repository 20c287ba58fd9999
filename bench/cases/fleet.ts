import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { allAttached, resumeToReady, startAgents } from "../agents.js";
import type { Case, Schedule } from "../case.js";
import type { Connection } from "../connection.js";
import { auditLedger, eachActor } from "../ledger.js";
import { repeat } from "../load.js";
import { ATESPACE } from "../names.js";
import { figure, under } from "../report.js";
import { certifyAgents, makeSecurity } from "../security.js";
import { seedActors } from "../seed.js";
import { startBerth } from "../servers.js";
import { cpuSeconds, peakResidentMegabytes } from "../usage.js";

const AGENTS = 10_000;
const TINY_AGENTS = 200;
/** The server's default. */
const GRACE_SECONDS = 30;
/** How long the server lets a grace period run while a fleet is coming back. */
const LONGEST_GRACE_SECONDS = 6 * GRACE_SECONDS;

interface Setting {
  readonly secure: boolean;
  readonly backSecondsMax: number;
  readonly megabytesMax: number;
}

export const fleet: Case = {
  name: "fleet",
  summary: "10,000 agents with 10,000 running actors, through a restart and a crash of the server",
  run: (schedule) => run(schedule, { secure: false, backSecondsMax: GRACE_SECONDS, megabytesMax: 1000 }),
};

export const fleetTls: Case = {
  name: "fleet-tls",
  summary: "the fleet case, with mutual TLS and roles",
  onlyIfNamed: true,
  run: (schedule) =>
    run(schedule, { secure: true, backSecondsMax: LONGEST_GRACE_SECONDS, megabytesMax: 900 }),
};

async function run({ tiny }: Schedule, { secure, backSecondsMax, megabytesMax }: Setting): Promise<string[]> {
  /** There are as many actors as agents. */
  const count = tiny ? TINY_AGENTS : AGENTS;
  const pki = secure ? await makeSecurity() : undefined;
  const credentialsOf = pki && (await certifyAgents(count, pki.credentialsOf));
  let server = await startBerth(undefined, [], pki?.security);
  let address: string | undefined = server.address;
  const agents = await startAgents(server.connection, count, () => address, credentialsOf);
  await seedActors(server.connection, count);
  await repeat(count, (index) => resumeToReady(server.connection, index));

  const lines: string[] = [];
  const peaks = [peakResidentMegabytes(server.pid)];
  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    const start = performance.now();
    address = undefined;
    server = await server.restart(signal);
    address = server.address;
    const downSeconds = (performance.now() - start) / 1000;
    await allAttached(agents, 2 * LONGEST_GRACE_SECONDS * 1000);
    const back = under("all agents back in", (performance.now() - start) / 1000, backSecondsMax, "s");
    const cpuMs = (1000 * cpuSeconds(server.pid)) / count;
    lines.push(
      `${signal}: listening again in ${figure(downSeconds, 1)} s; ${figure(cpuMs, 1)} ms of CPU for each agent, start-up included; ${back}`,
    );
    peaks.push(peakResidentMegabytes(server.pid));
    await checkAllRunning(server.connection, count);
  }
  const audit = await auditLedger(server.connection, { workers: count, actors: count, assignments: count });
  for (const agent of agents) agent.stop();
  await server.stop();
  return [
    ...lines,
    `peak MB of each server: ${peaks.map((peak) => figure(peak, 0)).join(", ")}`,
    under("memory", Math.max(...peaks), megabytesMax, "MB"),
    `no actor crashed; ledger sound: ${audit}`,
  ];
}

async function checkAllRunning(connection: Connection, actors: number): Promise<void> {
  let running = 0;
  await eachActor(connection, ATESPACE, ({ status }) => {
    if (status?.crash) throw new Error(`an actor crashed: ${status.crash.message}`);
    if (status?.state === ActorState.RUNNING) running++;
  });
  if (running !== actors) throw new Error(`only ${running} of ${actors} actors outlived the restart`);
}
