import { expect, onTestFinished } from "vitest";
import {
  type AgentOptions,
  createBerthClient,
  type Driver,
  type RunningSandbox,
  runAgent,
} from "../../src/index.js";

/** A sandbox that never ends, and can only be stopped. */
export function idleSandbox(methods: Partial<RunningSandbox> = {}): RunningSandbox {
  return {
    address: "",
    ended: new Promise(() => undefined),
    save: () => Promise.reject(new Error("not used")),
    resize: () => Promise.reject(new Error("not used")),
    stop: async () => undefined,
    ...methods,
  };
}

/** Runs the agent of worker `w1` until the test ends, on a driver that starts no process and stores nothing. */
export function startMemoryAgent(
  server: string,
  methods: Partial<Driver>,
  capacity: AgentOptions["capacity"] = { actors: 8 },
) {
  const driver: Driver = {
    runtime: { sandboxClass: "gvisor" },
    snapshots: {
      store: "memory",
      find: async () => undefined,
      listLocal: async () => [],
      removeLocal: async () => undefined,
      upload: async () => "memory:",
      sweep: async () => undefined,
    },
    recover: async () => new Map(),
    start: async () => idleSandbox(),
    ...methods,
  };
  const lines: string[] = [];
  const log = { info: (line: string) => lines.push(line), warn: (line: string) => lines.push(line) };
  const abort = new AbortController();
  const client = createBerthClient({ server });
  const ended = runAgent({ client, driver, log, capacity, signal: abort.signal, worker: "w1", create: true });
  async function stop() {
    abort.abort();
    await ended.catch(() => undefined);
    client.close();
  }
  onTestFinished(stop);
  const registered = (times = 1) =>
    expect
      .poll(() => lines.filter((line) => line.includes("registered")).length)
      .toBeGreaterThanOrEqual(times);
  return { client, lines, ended, registered, stop };
}
