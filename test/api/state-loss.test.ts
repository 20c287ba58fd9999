import { expect } from "vitest";
import { SnapshotFidelity } from "../../src/index.js";
import { test } from "../support/berth.js";
import { evacuate, evacuationWith, messageOf } from "../support/capacity.js";
import { conditionsOf } from "../support/driver.js";

const { VOLUMES, MEMORY } = SnapshotFidelity;

test("a save that keeps less is named by the answer, the evacuation and a metric, until one keeps all", async ({
  berth,
}) => {
  await berth.runnableTemplate();
  const SAVED = { fidelity: VOLUMES, reason: "CheckpointFailed", message: "a deleted file is open" };
  await berth.agent("w1", { script: { SAVED } });
  await berth.runningActor("a");
  const paused = await berth.pause("a");
  expect(conditionsOf(paused).StateLost).toBe("TRUE CheckpointFailed");
  expect(messageOf(paused, "StateLost")).toMatch(
    /keeps VOLUMES where its template prefers MEMORY.*deleted file/,
  );
  await berth.resume("a");

  await berth.agent("w2");
  await evacuate(berth, "w1");
  const losses = [{ actor: { name: "a" }, worker: "w2", message: expect.stringContaining("deleted file") }];
  await evacuationWith(berth, "w1", { state: "COMPLETE", moved: 1, movedWithLoss: 1, losses });
  expect((await berth.metrics()).text).toContain(
    'berth_state_losses_total{ate_sandbox_class="gvisor",reason="CheckpointFailed"} 2',
  );
  const whole = await berth.suspend("a");
  expect([whole.status!.snapshots[0].fidelity, conditionsOf(whole).StateLost]).toEqual([MEMORY, undefined]);
});
