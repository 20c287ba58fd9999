import { once } from "node:events";
import { constants } from "node:os";
import type { SandboxProcess } from "../../client/sandbox/process.js";
import { hasCode } from "../../client/sandbox/sandbox-error.js";
import { feed, type Sandbox } from "../../client/sandbox/sandbox.js";
import type { Terminal } from "../terminal.js";
import { EXIT_NOT_RUN, type ExecFlags, startOptionsOf, terminalSize } from "./exec-flags.js";

// Joins a command in a sandbox to this process's own streams and signals. The bytes pass unchanged, as with ssh.

const PASSED_SIGNALS = ["SIGINT", "SIGTERM", "SIGQUIT"] as const;
/** A command can ignore signals, so this many make the CLI stop waiting for it. */
const SIGNALS_TO_DETACH = 3;
/** Ctrl-], which detaches from a terminal when it is typed twice in a row. */
const DETACH_KEY = 0x1d;
const EXIT_CANNOT_RUN = 126;
const EXIT_NOT_FOUND = 127;

/** Starts a command. If that fails, the exit code says why, as a shell's does. */
export async function startCommand(
  sandbox: Sandbox,
  words: readonly string[],
  flags: ExecFlags,
  terminal: Terminal,
): Promise<SandboxProcess> {
  try {
    return await sandbox.start(words, startOptionsOf(flags));
  } catch (error) {
    if (hasCode(error, "not_found")) terminal.exitCode = EXIT_NOT_FOUND;
    if (hasCode(error, "permission_denied")) terminal.exitCode = EXIT_CANNOT_RUN;
    throw error;
  }
}

/** Relays the command's streams, and sets the exit code. Gives true once it has ended, or false if the user detached. */
export async function attachTerminal(
  running: SandboxProcess,
  flags: ExecFlags,
  terminal: Terminal,
): Promise<boolean> {
  const left = new AbortController();
  const cleanups: (() => unknown)[] = [];
  let failure: Error | undefined;
  let detaching: Promise<void> | undefined;

  function leave(exitCode: number): void {
    if (left.signal.aborted) return;
    terminal.exitCode = exitCode;
    left.abort();
    detaching = running.detach();
  }
  function fail(error: unknown): void {
    if (!left.signal.aborted) failure = error as Error;
    leave(EXIT_NOT_RUN);
  }
  function listen(emitter: NodeJS.EventEmitter, event: string, listener: () => void): void {
    emitter.on(event, listener);
    cleanups.push(() => emitter.off(event, listener));
  }

  let signals = 0;
  for (const name of PASSED_SIGNALS) {
    listen(process, name, () => {
      if (++signals === SIGNALS_TO_DETACH) leave(128 + constants.signals[name]);
      else running.kill(name).catch(fail);
    });
  }
  // A window that is closed leaves the command running, so that it can be attached to again.
  listen(process, "SIGHUP", () => leave(128 + constants.signals.SIGHUP));
  if (running.hasTerminal && (process.stdout.isTTY || process.stderr.isTTY)) {
    const resize = (): void => void running.resize(terminalSize()).catch(() => undefined);
    listen(process.stdout.isTTY ? process.stdout : process.stderr, "resize", resize);
    resize();
  }
  if (flags.stdin) {
    const { stdin } = process;
    const raw = running.hasTerminal && stdin.isTTY;
    if (raw) stdin.setRawMode(true);
    cleanups.push(() => (raw ? stdin.setRawMode(false) : stdin).destroy());
    feed(running, raw ? watchForDetach(stdin, () => leave(0)) : stdin).catch(fail);
  }

  try {
    for await (const { stream, bytes } of running.output()) {
      if (process[stream].write(bytes)) continue;
      await once(process[stream], "drain", { signal: left.signal }).catch(async (error: unknown) => {
        if (left.signal.aborted) throw error;
        // The reader has gone, as `head` does. The command gets what it would have got in a local pipe.
        await running.kill("SIGPIPE");
      });
    }
    const { exitCode } = await running.wait();
    // Only the low byte counts, so a guest's 256 would otherwise pass for success.
    terminal.exitCode = exitCode >= 0 && exitCode <= 255 ? exitCode : EXIT_NOT_RUN;
    return true;
  } catch (error) {
    if (!left.signal.aborted) throw error;
    if (failure) throw failure;
    return false;
  } finally {
    left.abort();
    for (const cleanup of cleanups) cleanup();
    await (detaching ?? running.detach());
  }
}

async function* watchForDetach(keys: AsyncIterable<Buffer>, detach: () => void): AsyncGenerator<Buffer> {
  let previous: number | undefined;
  for await (const typed of keys) {
    for (const key of typed) {
      if (key === DETACH_KEY && previous === DETACH_KEY) detach();
      previous = key;
    }
    yield typed;
  }
}
