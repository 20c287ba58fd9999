import { afterEach, expect, vi } from "vitest";
import { Rush } from "../../src/control/agents/reconnect-storm.js";
import { test } from "../support/berth.js";
import { names } from "../support/driver.js";
import { ScriptedAgent } from "../support/scripted-agent.js";

afterEach(() => vi.restoreAllMocks());

test("a rush takes many different agents, and then waits a while for stragglers", () => {
  const rush = new Rush();
  for (const worker of [...names("w", 49), ...Array(100).fill("w0")]) rush.cameBack(worker);
  expect(rush.tick()).toBe(false);
  rush.cameBack("another");
  const ticks = Array.from({ length: 16 }, () => {
    rush.cameBack("flapping");
    return rush.tick();
  });
  expect(ticks).toEqual([...Array(4 + 10).fill(true), false, false]);
});

test("only an agent that was attached before comes back", async ({ berth }) => {
  const cameBack = vi.spyOn(Rush.prototype, "cameBack");
  const agent = await berth.agent("w1");
  expect(cameBack).not.toHaveBeenCalled();
  await berth.disconnect(agent);
  await agent.attach();
  expect(cameBack.mock.calls).toEqual([["w1"]]);
});

test("during a rush an absent worker is lost only after six grace periods", async ({ berth }) => {
  const workerGraceMs = 600;
  vi.spyOn(Rush.prototype, "tick").mockReturnValue(true);
  await berth.restart({ workerGraceMs });
  const start = performance.now();
  await berth.worker("w1");
  const agent = new ScriptedAgent(berth.grpcAddress, "w1");
  await agent.attach();
  agent.drop();
  await berth.workerWith("w1", { Connected: "FALSE Lost" });
  // A slow machine only makes it later.
  expect(performance.now() - start).toBeGreaterThan(5 * workerGraceMs);
});
