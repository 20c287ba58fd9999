import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { AgentLog } from "../agent/messages.js";
import { DNS_LABEL } from "../domain/names.js";
import { parseSlots, quantityOption, resourcesOf, type SizeFlags } from "./flags.js";
import { withSession } from "./session.js";
import { addSettings, isSwitchedOn } from "./settings.js";
import type { Terminal } from "./terminal.js";
import { examples } from "./usage.js";

/** Actors mostly wait, so several share a core. */
const SLOTS_PER_CPU = 8;
const DATA_ROOT = "berth-data";

interface Flags extends SizeFlags {
  readonly name: string;
  readonly actors?: number;
  readonly dataDir?: string;
  readonly snapshotDir: string;
}

export function addAgentCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command("agent")
    .summary("Run a worker's agent, which starts its actors")
    .description(
      "Run a worker's agent, which starts, saves and stops the actors that are placed there.\n\n" +
        "The process driver runs a container's command as a child of the agent, with the agent's privileges. It isolates nothing, uses no image and enforces no limit. Its actors end with the agent, and are then CRASHED with their last durable snapshot: suspend them first.",
    )
    .addHelpText(
      "after",
      examples(
        "berth agent --name w1 --driver process --create",
        "berth agent --name w2 --driver process --actors 4 --snapshot-dir /mnt/snapshots",
      ),
    );
  addSettings(command, agentOptions());
  command.action((flags: Flags) => {
    const create = isSwitchedOn(command, "create");
    return withSession(command, terminal, async ({ client }) => {
      const signal = stopSignal();
      const { runProcessAgent } = await import("../agent/process/process-agent.js");
      const { name: worker, dataDir = join(DATA_ROOT, "workers", worker), snapshotDir } = flags;
      const log = logTo(terminal);
      const capacity = capacityOf(flags);
      await runProcessAgent({ client, worker, capacity, create, dataDir, snapshotDir, log, signal });
      log.info("stopped");
    });
  });
}

/** Aborts when the process is asked to end. The same signal a second time ends it outright. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT", "SIGHUP"]) process.once(name, () => stop.abort());
  return stop.signal;
}

/** What the flags say, and otherwise what the host has. */
export function capacityOf(flags: Pick<Flags, "actors" | "cpu" | "memory">): {
  actors: number;
  resources: ReturnType<typeof resourcesOf>;
} {
  const cpus = availableParallelism();
  const bytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const {
    actors = cpus * SLOTS_PER_CPU,
    cpu = String(cpus),
    memory = `${Math.floor(bytes / 2 ** 20)}Mi`,
  } = flags;
  return { actors, resources: resourcesOf({ cpu, memory }) };
}

function agentOptions(): Option[] {
  return [
    new Option("--name <worker>", "the worker that this agent serves (required)")
      .argParser(workerName)
      .makeOptionMandatory(),
    new Option("--driver <driver>", "what runs the actors, which is also the worker's class (required)")
      .choices(["process"])
      .makeOptionMandatory(),
    new Option("--create", "create the worker if it is absent at start-up, rather than wait for it"),
    new Option(
      "--actors <count>",
      `how many actors it can host; by default ${SLOTS_PER_CPU} for each cpu`,
    ).argParser(parseSlots),
    quantityOption("cpu", "the cpu that it offers in place of the host's"),
    quantityOption("memory", "the memory that it offers in place of the host's"),
    new Option(
      "--data-dir <directory>",
      `where running and paused actors keep their files; by default ${DATA_ROOT}/workers/NAME`,
    ).argParser(directory),
    new Option(
      "--snapshot-dir <directory>",
      "where snapshots go; agents that share it take each other's actors",
    )
      .argParser(directory)
      .default(`${DATA_ROOT}/snapshots`),
  ];
}

function logTo(terminal: Terminal): AgentLog {
  const writer = (level: string) => (message: string) =>
    terminal.note(`${new Date().toISOString()} ${level} ${message}`);
  return { info: writer("INFO "), warn: writer("WARN ") };
}

function workerName(text: string): string {
  if (DNS_LABEL.test(text)) return text;
  throw new InvalidArgumentError("Use at most 63 lower-case letters, digits and inner hyphens, such as w1.");
}

function directory(text: string): string {
  if (text === "") throw new InvalidArgumentError("Give a directory.");
  return text;
}
