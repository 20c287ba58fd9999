import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { Answers } from "../../src/control/agents/answers.js";

test("a wait for an agent's answer ends with its caller, so that it holds up no shutdown", async () => {
  const abort = new AbortController();
  const answer = new Answers().to("q1", 60_000, abort.signal, () => Promise.resolve(true));
  expect(await Promise.race([answer, setImmediate("waiting")])).toBe("waiting");
  abort.abort();
  expect(await Promise.race([answer, setImmediate("waiting")])).toBeUndefined();
});
