import type { SecureContext } from "node:tls";
import { InstantAgent, SANDBOX_ADDRESS } from "./agent.js";
import type { Connection } from "./connection.js";
import { resumeActor } from "./lifecycle.js";
import { repeat } from "./load.js";
import { actorName } from "./names.js";
import { createWorker } from "./seed.js";
import { untilClear } from "./until.js";

const ATTACH_POLL_MS = 50;
/** The server begins the newest handshakes first. If agents kept arriving faster than it takes them, the oldest would never get in. */
const TLS_AGENTS_AT_ONCE = 16;

/** Creates workers and starts an agent for each. Resolves when all have attached and registered. */
export async function startAgents(
  connection: Connection,
  count: number,
  serverAddress: () => string | undefined,
  credentialsOf?: (index: number) => SecureContext | undefined,
): Promise<InstantAgent[]> {
  const agents: InstantAgent[] = [];
  async function start(index: number): Promise<void> {
    await createWorker(connection, index);
    const agent = new InstantAgent(index, serverAddress, credentialsOf?.(index));
    agents.push(agent);
    await allAttached([agent]);
  }
  await repeat(count, start, credentialsOf ? TLS_AGENTS_AT_ONCE : undefined);
  await allAttached(agents);
  return agents;
}

export function allAttached(agents: readonly InstantAgent[], waitMsMax?: number): Promise<void> {
  return untilClear(
    ATTACH_POLL_MS,
    () => {
      const away = agents.find(({ attached }) => !attached);
      return away && `an agent did not attach: ${away.lastError?.message ?? "it got no answer"}`;
    },
    waitMsMax,
  );
}

/** Resumes an actor, and rejects unless the answer waited for its agent's report. */
export async function resumeToReady(connection: Connection, index: number): Promise<void> {
  const { address } = await resumeActor(connection, index);
  if (address !== SANDBOX_ADDRESS)
    throw new Error(`${actorName(index)} was RUNNING before its agent said so`);
}
