import type { AgentLog } from "../agent/messages.js";
import type { Terminal } from "./terminal.js";

/** Aborts when the process is asked to end. The same signal a second time ends it outright. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT", "SIGHUP"]) process.once(name, () => stop.abort());
  return stop.signal;
}

export function logTo(terminal: Terminal): AgentLog {
  const writer = (level: string) => (message: string) =>
    terminal.note(`${new Date().toISOString()} ${level} ${message}`);
  return { info: writer("INFO "), warn: writer("WARN ") };
}
