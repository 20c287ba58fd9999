import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** The tools take milliseconds, so this only catches one that hangs. */
const TOOL_TIMEOUT_MS = 30_000;
/** Registries take manifests of up to 4 MiB, the most that a tool has reason to print. */
const TOOL_OUTPUT_BYTES_MAX = 4 * 2 ** 20;
/** The pause between checks is a tenth of the time waited so far, within these bounds. */
const PAUSE_MS_MIN = 2;
const PAUSE_MS_MAX = 100;
const ADVANCE_POLL_MS = 250;

/**
 * Only PATH is passed on, since other variables change what a runtime does: `NOTIFY_SOCKET` makes runc mount
 * that socket.
 */
export function toolEnvironment(): NodeJS.ProcessEnv {
  return { PATH: process.env.PATH };
}

export interface ToolOptions {
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly signal?: AbortSignal;
  readonly timeoutMs?: number;
  /** Called now and then for as long as the program keeps reading or writing. */
  readonly advanced?: () => void;
}

/** Runs a program with no shell, and gives its output. It settles only once the program has ended. */
export function runTool(
  program: string,
  args: readonly string[],
  options: ToolOptions = {},
): Promise<Buffer> {
  const { cwd, env = toolEnvironment(), signal, timeoutMs = TOOL_TIMEOUT_MS, advanced } = options;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const bounds = { timeout: timeoutMs, killSignal: "SIGKILL", maxBuffer: TOOL_OUTPUT_BYTES_MAX } as const;
    const kill = (): void => void child.kill("SIGKILL");
    const child = execFile(
      program,
      args,
      { cwd, env, encoding: "buffer", ...bounds },
      (error, out, stderr) => {
        signal?.removeEventListener("abort", kill);
        unwatch?.();
        const fault = error?.killed
          ? `no result within ${timeoutMs / 1000} s`
          : errorMessageIn(stderr.toString());
        if (!error) resolve(out);
        else if (signal?.aborted) reject(signal.reason as Error);
        else
          reject(
            new Error(`${program}: ${fault || `it ended with ${error.signal ?? error.code ?? "an error"}`}`),
          );
      },
    );
    const unwatch = advanced && watchAdvance(() => readFile(`/proc/${child.pid ?? 0}/io`, "utf8"), advanced);
    signal?.addEventListener("abort", kill);
  });
}

/** Calls `advanced` whenever `measure` has changed, until the function that it returns is called. */
export function watchAdvance(measure: () => Promise<string | number>, advanced: () => void): () => void {
  let last: string | number | undefined;
  const compare = (now: string | number): void => {
    if (now !== last) advanced();
    last = now;
  };
  const timer = setInterval(() => void measure().then(compare, () => undefined), ADVANCE_POLL_MS);
  return () => clearInterval(timer);
}

/** Polls until `check` gives something. It is for changes that the kernel and the runtimes send no event for. */
export async function waitFor<Found>(
  what: string,
  check: () => Promise<Found | false | undefined> | Found | false | undefined,
  signal?: AbortSignal,
): Promise<Found> {
  const startMs = performance.now();
  for (;;) {
    signal?.throwIfAborted();
    const found = await check();
    if (found) return found;
    const waitedMs = performance.now() - startMs;
    if (waitedMs > TOOL_TIMEOUT_MS) throw new Error(`waited ${TOOL_TIMEOUT_MS / 1000} s for ${what}`);
    await sleep(Math.min(Math.max(waitedMs / 10, PAUSE_MS_MIN), PAUSE_MS_MAX));
  }
}

/** skopeo and runc wrap their message in a log line, and runsc may bury its own between a dump and a stack trace. */
function errorMessageIn(output: string): string {
  const [text = ""] = output.replace(/ at object ([\w.]+)\{.*\}: /s, " at $1: ").split(/goroutine \d/);
  return (/level=(?:fatal|error) msg="(.*)"\s*$/.exec(text)?.[1]?.replaceAll('\\"', '"') ?? text).trim();
}
