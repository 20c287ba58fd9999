import { setImmediate } from "node:timers/promises";
import { pino } from "pino";
import { expect, test } from "vitest";
import { AgentSessions } from "../../src/control/agents/sessions.js";
import { iterableOf, mapped, sourceOf } from "../../src/model/streams.js";
import { Supervisor } from "../../src/server/supervision.js";
import { Telemetry } from "../../src/server/telemetry/telemetry.js";
import { ENDPOINTS } from "../support/endpoints.js";

/** The numbers up to 100, and how many of them have been taken. */
function counting() {
  const state = { taken: 0, closed: false };
  function* numbers() {
    try {
      while (state.taken < 100) yield ++state.taken;
    } finally {
      state.closed = true;
    }
  }
  return { state, source: sourceOf(numbers()) };
}

test("a reader that stalls holds the source back, and one that leaves closes it", async () => {
  const { state, source } = counting();
  const reader = iterableOf(source)[Symbol.asyncIterator]();
  expect((await reader.next()).value).toBe(1);
  await setImmediate();
  expect(state).toEqual({ taken: 2, closed: false });
  await reader.return!();
  await expect.poll(() => state).toEqual({ taken: 2, closed: true });
});

test("a failure reaches a slow reader after the messages before it, and closes the source", async () => {
  const { state, source } = counting();
  const failing = mapped(source, (number) => (number < 3 ? number : expect.unreachable("the third")));
  const seen: number[] = [];
  async function read() {
    for await (const number of iterableOf(failing)) seen.push(await setImmediate(number));
  }
  await expect(read()).rejects.toThrow("the third");
  expect([seen, state]).toEqual([[1, 2], { taken: 3, closed: true }]);
});

/** Requests that come only once `arrive` is called. */
function lateRequests() {
  const { state, source } = counting();
  let arrive!: () => void;
  const arrived = new Promise<void>((resolve) => (arrive = resolve));
  return { state, arrive, requests: (sink) => arrived.then(() => source(sink)) };
}

test("a stream that the server has ended is read no further", async () => {
  const { state, arrive, requests } = lateRequests();
  const supervisor = new Supervisor(new Telemetry(pino({ enabled: false })));
  const echo = { ...ENDPOINTS.find(({ kind }) => kind === "stream"), handle: (each) => each };
  const responses = supervisor.supervise(echo).handle(requests, { signal: new AbortController().signal });
  const ended = responses(() => expect.unreachable("a request was handled"));
  supervisor.endStreams();
  await expect(ended).rejects.toMatchObject({ reason: "SHUTTING_DOWN" });
  arrive();
  await expect.poll(() => state.closed).toBe(true);
  expect(state.taken).toBe(1);
});

test("nor is the stream of an agent whose session has ended", async () => {
  const { state, arrive, requests } = lateRequests();
  const sessions = new AgentSessions(undefined, "r1", { heartbeatMs: 1000 });
  const ended = sessions.serve(requests, new AbortController().signal)(() => undefined);
  sessions.close();
  await expect(ended).rejects.toMatchObject({ reason: "SHUTTING_DOWN" });
  arrive();
  await expect.poll(() => state.closed).toBe(true);
  expect(state.taken).toBe(1);
});
