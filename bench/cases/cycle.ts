import { resumeToReady, startAgents } from "../agents.js";
import { startSeeded } from "../bulk.js";
import type { Case, Contender, Schedule } from "../case.js";
import { indexes, takeAny } from "../churn.js";
import { finish, timeInTurn } from "../compare.js";
import { Connection } from "../connection.js";
import { auditLedger } from "../ledger.js";
import { suspendActor } from "../lifecycle.js";
import { noop } from "../noop.js";
import { withPostgres } from "../postgres.js";
import { figure, method, ratesTable, ratioAtLeast } from "../report.js";
import { certifyAgents, EDITOR, makeSecurity } from "../security.js";
import { cpuSeconds } from "../usage.js";

const AGENTS = 10_000;
/** Few enough that many resumes restore a snapshot, and many suspends sweep one. */
const ACTORS = 2_000;
const RATIO_MIN = 0.06;

export const cycle: Case = {
  name: "cycle",
  summary:
    "resume to ready and suspend through 10,000 agents, with mutual TLS and PostgreSQL, beside a no-op server",
  run: (schedule) => withPostgres(async (newDatabase) => run(await newDatabase(), schedule)),
};

async function run(db: string, schedule: Schedule): Promise<string[]> {
  const baseline = await noop();
  // The agents' heartbeats go on through the no-op's turns, which slows it and so flatters Berth.
  const [alone] = await timeInTurn([{ ...baseline, label: "no-op, before the agents" }], schedule);
  const subject = await cycles(db);
  const attachMs = (1000 * cpuSeconds(subject.server.pid)) / AGENTS;
  const [beside, berth] = await timeInTurn([baseline, subject], schedule);
  return [
    `creating, attaching and registering cost the server ${figure(attachMs, 1)} ms of CPU for each agent`,
    method(schedule),
    ...ratesTable([berth, beside, alone]),
    ratioAtLeast("cycles over the no-op's calls", berth, beside, RATIO_MIN),
    ratioAtLeast("over its calls before the agents", berth, alone, RATIO_MIN),
    ...(await finish(subject, baseline)),
  ];
}

async function cycles(db: string): Promise<Contender> {
  const { security, credentialsOf } = await makeSecurity();
  const server = await startSeeded({ workers: 0, actors: ACTORS }, { db, security });
  const agents = await startAgents(
    server.connection,
    AGENTS,
    () => server.address,
    await certifyAgents(AGENTS, credentialsOf),
  );
  const connection = new Connection(server.address, { credentials: await credentialsOf(EDITOR) });
  const suspended = indexes(ACTORS);

  async function call(): Promise<void> {
    const actor = takeAny(suspended);
    await resumeToReady(connection, actor);
    await suspendActor(connection, actor);
    suspended.push(actor);
  }
  async function audit(): Promise<string> {
    const ledger = await auditLedger(server.connection, { workers: AGENTS, actors: ACTORS, assignments: 0 });
    connection.close();
    for (const agent of agents) agent.stop();
    return ledger;
  }
  return { label: "cycles", server, call, audit };
}
