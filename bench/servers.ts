import { spawn, type ChildProcess } from "node:child_process";
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { SecureContext } from "node:tls";
import { fileURLToPath } from "node:url";
import { Connection } from "./connection.js";

/** Starting and stopping take about a second; writing a profile on the way out takes several. */
const START_OR_STOP_MS_MAX = 30_000;
const LOG_POLL_MS = 10;
/** Enough to hold a stack trace. */
const LOG_TAIL_CHARACTERS = 2_000;

/** Flags of `berth serve` that turn on TLS and a policy, and an admin's way in. */
export interface Security {
  readonly flags: readonly string[];
  readonly credentials: SecureContext;
}

interface Changes {
  readonly security?: Security;
  /** Runs while no server does. */
  readonly meanwhile?: () => Promise<void>;
}

export interface Server {
  readonly pid: number;
  readonly address: string;
  readonly httpAddress: string;
  readonly connection: Connection;
  /** What `--db` was given. */
  readonly db: string;
  /** From the start of the process until it listened. */
  readonly startSeconds: number;
  /** The file that holds its output. */
  readonly log: string;
  /** Ends the server with a signal, and starts another on its files and a new port. */
  readonly restart: (signal: "SIGTERM" | "SIGKILL", changes?: Changes) => Promise<Server>;
  /** Asks the server to exit, and rejects unless it does so cleanly. */
  readonly stop: () => Promise<void>;
}

/** Passed to the Node that runs Berth, and not to a baseline of another kind. */
export const berthNodeFlags: string[] = [];

export const BERTH_MAIN = fileURLToPath(new URL("../dist/src/cli/main.js", import.meta.url));

const children = new Set<ChildProcess>();

process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
});

/** Starts the built `berth serve` on `db`, or else on an empty SQLite file, with every setting but `flags` at its default. */
export function startBerth(db?: string, flags: readonly string[] = [], security?: Security): Promise<Server> {
  const listen = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"];
  return start(
    (directory) => [
      ...berthNodeFlags,
      BERTH_MAIN,
      "serve",
      ...listen,
      ...flags,
      "--db",
      db ?? join(directory, "berth.db"),
    ],
    undefined,
    security,
  );
}

export function startNoop(): Promise<Server> {
  return start(() => ["--import", "tsx", fileURLToPath(new URL("./noop-server.ts", import.meta.url))]);
}

/** Without the variables that would move a setting from its default. */
export function cleanEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(BERTH_|PG)/.test(name)));
}

async function start(
  nodeArguments: (directory: string) => string[],
  directory = mkdtempSync(join(tmpdir(), "server-")),
  security?: Security,
): Promise<Server> {
  // A file, because reading a pipe would charge the server's logging to the load generator.
  const log = join(directory, "server.log");
  const output = openSync(log, "w");
  const env = cleanEnvironment();
  const command = [...nodeArguments(directory), ...(security?.flags ?? [])];
  const startMs = performance.now();
  const child = spawn(process.execPath, command, { env, stdio: ["ignore", output, output] });
  closeSync(output);
  children.add(child);
  const { pid } = child;
  if (pid === undefined) throw new Error(`could not start ${process.execPath}`);

  let killedOnPurpose = false;
  const exited = new Promise<number | null>((resolve) => {
    child.once("exit", (code, signal) => {
      children.delete(child);
      if (code !== 0 && !killedOnPurpose) {
        const tail = readFileSync(log, "utf8").slice(-LOG_TAIL_CHARACTERS);
        console.error(
          `A server ended with ${signal ?? `code ${String(code)}`}. The end of its log:\n${tail}`,
        );
      }
      resolve(code);
    });
  });
  const { grpc: address, http: httpAddress } = await listening(child, log);
  const startSeconds = (performance.now() - startMs) / 1000;
  const db = command[command.indexOf("--db") + 1] ?? "";
  const connection = new Connection(address, { credentials: security?.credentials });

  async function end(signal: NodeJS.Signals): Promise<void> {
    connection.close();
    killedOnPurpose = signal === "SIGKILL";
    child.kill(signal);
    const deadline = setTimeout(() => child.kill("SIGKILL"), START_OR_STOP_MS_MAX);
    const code = await exited;
    clearTimeout(deadline);
    if (code !== 0 && !killedOnPurpose) throw new Error("a server did not stop cleanly");
  }
  async function restart(signal: NodeJS.Signals, changes: Changes = {}): Promise<Server> {
    await end(signal);
    await changes.meanwhile?.();
    return start(nodeArguments, directory, changes.security ?? security);
  }
  async function stop(): Promise<void> {
    await end("SIGTERM");
    rmSync(directory, { recursive: true });
  }
  return { pid, address, httpAddress, connection, db, startSeconds, log, restart, stop };
}

async function listening(child: ChildProcess, log: string): Promise<{ grpc: string; http: string }> {
  const deadline = Date.now() + START_OR_STOP_MS_MAX;
  while (children.has(child) && Date.now() < deadline) {
    const wholeLines = readFileSync(log, "utf8").split("\n").slice(0, -1);
    const line = wholeLines.find((candidate) => candidate.includes('"msg":"listening"'));
    if (line !== undefined) return JSON.parse(line) as { grpc: string; http: string };
    await sleep(LOG_POLL_MS);
  }
  throw new Error("a server did not start listening");
}
