import { getEventListeners } from "node:events";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { Answers } from "../../src/control/agents/answers.js";

test("a wait for an agent's answer ends with its caller, so that it holds up no shutdown", async () => {
  const abort = new AbortController();
  const answer = new Answers().expecting(60_000, abort.signal, (_, answered) => answered);
  expect(await Promise.race([answer, setImmediate("waiting")])).toBe("waiting");
  abort.abort();
  expect(await Promise.race([answer, setImmediate("waiting")])).toBeUndefined();
});

test("it does not begin for a caller who has left already", async () => {
  const answer = new Answers().expecting(60_000, AbortSignal.abort(), (_, answered) => answered);
  expect(await Promise.race([answer, setImmediate("waiting")])).toBeUndefined();
});

test("it leaves no listener on a call that goes on", async () => {
  const { signal } = new AbortController();
  await new Answers().expecting(60_000, signal, () => Promise.resolve());
  expect(getEventListeners(signal, "abort")).toEqual([]);
});
