import { expect, vi } from "vitest";
import { RecoverySource, SnapshotFidelity } from "../../src/index.js";
import { test as base } from "../support/berth.js";
import { BRISK } from "../support/capacity.js";
import { ref, stateOf } from "../support/driver.js";
import { recover, refusalOf, running } from "./crashes.js";

const { MEMORY } = SnapshotFidelity;

const test = base.extend({ config: { ...BRISK, operationTimeoutMs: 1500 } });

test("a save outlasts its deadline for as long as it makes progress", async ({ berth }) => {
  await berth.runnableTemplate();
  const agent = await berth.agent("w", { script: { SAVED: "hold" } });
  for (const name of ["busy", "first", "second"]) await berth.runningActor(name);
  const suspend = (name: string) => berth.control.suspendActor({ actor: ref(name), noWait: true });
  await suspend("busy");
  const { id } = await agent.sandboxOf("busy", "SAVED");
  // Two deadlines pass, one after the other, both of which began later than its own.
  for (const name of ["first", "second"]) {
    await suspend(name);
    await vi.waitUntil(async () => {
      agent.send({ case: "progress", value: { subject: id } });
      return stateOf(await berth.getActor(name)) === "CRASHED";
    }, 20_000);
  }
  expect(stateOf(await berth.getActor("busy"))).toBe("SUSPENDING");
  await berth.actorIn("busy", "CRASHED");
});

test("so does a search, which is sent only once", async ({ berth }) => {
  const { agent, first, crash } = await running(berth, {});
  await crash();
  agent.script.search = "hold";
  const recovery = recover(berth);
  const { id } = await vi.waitUntil(() => agent.sent("search")[0], 20_000);
  // A search that began later, and makes no progress, runs out of time first.
  let refusal = "";
  void refusalOf(recover(berth)).then((text) => (refusal = text));
  await vi.waitUntil(() => (agent.send({ case: "progress", value: { subject: id } }), refusal), 20_000);
  expect(refusal).toContain("did not answer in time");
  const snapshot = { uuid: first.uuid, generation: first.generation, fidelity: MEMORY };
  agent.send({ case: "search", value: { id, snapshots: [{ snapshot, uri: "test://found" }] } });
  expect((await recovery).source).toBe(RecoverySource.LAST_SNAPSHOT);
  expect(agent.sent("search")).toHaveLength(2);
});
