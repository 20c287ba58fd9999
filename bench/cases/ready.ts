import { setTimeout as sleep } from "node:timers/promises";
import { resumeToReady, startAgents } from "../agents.js";
import type { Case, Schedule } from "../case.js";
import { WARM_UP_SECONDS } from "../compare.js";
import type { Connection } from "../connection.js";
import { auditLedger } from "../ledger.js";
import { suspendActor } from "../lifecycle.js";
import { figure, under } from "../report.js";
import { seedActors } from "../seed.js";
import { startBerth } from "../servers.js";
import { quantile } from "../statistics.js";

const AGENTS = 1_000;
const RESUMES_PER_SECOND = 200;
const P95_MS_MAX = 50;
/** How long each actor runs before it is suspended again. */
const RUN_MS = 500;
/** Each actor is resumed every five seconds, so later resumes restore a snapshot and later suspends sweep one. */
const ACTORS = 5 * RESUMES_PER_SECOND;

export const ready: Case = {
  name: "ready",
  summary: "resume to ready through 1,000 agents, at a steady 200 resumes and 200 suspends a second",
  run,
};

async function run({ rounds, seconds }: Schedule): Promise<string[]> {
  const server = await startBerth();
  const { connection } = server;
  const agents = await startAgents(connection, AGENTS, () => server.address);
  await seedActors(connection, ACTORS);
  await openLoop(connection, WARM_UP_SECONDS);
  const latenciesMs = await openLoop(connection, rounds * seconds);
  const audit = await auditLedger(connection, { workers: AGENTS, actors: ACTORS, assignments: 0 });
  for (const agent of agents) agent.stop();
  await server.stop();

  const at = (fraction: number): string => figure(quantile(latenciesMs, fraction), 1);
  return [
    `${figure(latenciesMs.length, 0)} resumes: p50 ${at(0.5)} ms, p99 ${at(0.99)} ms, slowest ${at(1)} ms`,
    under("p95", quantile(latenciesMs, 0.95), P95_MS_MAX, "ms"),
    `ledger sound: ${audit}`,
  ];
}

/** Resumes follow a fixed timetable, and each is timed from when it was due. So a stall of the server counts in full. */
async function openLoop(connection: Connection, seconds: number): Promise<number[]> {
  const latenciesMs: number[] = [];
  const intervalMs = 1000 / RESUMES_PER_SECOND;
  const start = performance.now();

  async function cycle(index: number): Promise<void> {
    for (let turn = index; turn < seconds * RESUMES_PER_SECOND; turn += ACTORS) {
      const due = start + turn * intervalMs;
      await sleep(Math.max(0, due - performance.now()));
      // A timer may fire a little early.
      const from = Math.min(due, performance.now());
      await resumeToReady(connection, index);
      latenciesMs.push(performance.now() - from);
      await sleep(RUN_MS);
      await suspendActor(connection, index);
    }
  }
  await Promise.all(Array.from({ length: ACTORS }, (_, index) => cycle(index)));
  return latenciesMs;
}
