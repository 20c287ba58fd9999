import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect } from "vitest";
import { reasonOf, SalvageState, SandboxPhase, SnapshotFidelity } from "../../src/index.js";
import type { Berth } from "../support/berth.js";
import { ref } from "../support/driver.js";
import type { ScriptedAgent } from "../support/scripted-agent.js";

export const features = ["salvage", "snapshot-streams"];
const { VOLUMES } = SnapshotFidelity;
export const salvaging = ({ salvage }) =>
  salvage ? { snapshotUuid: salvage.uuid, snapshotUri: `test://${salvage.uuid}` } : {};

export const recover = (berth: Berth, terms = {}) =>
  berth.client.recovery.recoverActor({ actor: ref("a"), ...terms });
export const refusalOf = (call: Promise<unknown>) =>
  call.then(
    () => "none",
    (error) => `${reasonOf(error)}: ${error.rawMessage}`,
  );

export async function salvageIs(berth: Berth, state: keyof typeof SalvageState) {
  await expect
    .poll(async () => (await berth.getActor("a")).status!.crash?.salvage?.state)
    .toBe(SalvageState[state]);
  return (await berth.getActor("a")).status!.crash!.salvage!;
}

/** An actor `a` that has one snapshot and runs again, on an agent that finds whatever is put in `whole`. */
export async function running(berth: Berth, STOPPED: ScriptedAgent["script"]["STOPPED"] = salvaging) {
  await berth.runnableTemplate();
  const whole: object[] = [];
  const agent = await berth.agent("w", { features, script: { STOPPED, search: () => whole } });
  await berth.runningActor("a");
  const [first] = (await berth.suspend("a")).status!.snapshots;
  await berth.resume("a");
  const { id } = await agent.sandboxOf("a");
  const crash = async (output = "") => {
    agent.answer(await agent.sandboxOf("a"), {
      phase: SandboxPhase.FAILED,
      reason: "Exited",
      output: Buffer.from(output),
    });
    return berth.actorIn("a", "CRASHED");
  };
  const find = (...snapshots: { uuid: string; generation: number; fidelity?: number; ms?: number }[]) =>
    whole.splice(
      0,
      Infinity,
      ...snapshots.map(({ uuid, generation, fidelity = VOLUMES, ms = 0 }) => ({
        uuid,
        generation,
        fidelity,
        writeTime: timestampFromMs(ms),
      })),
    );
  return { agent, first, id, crash, find };
}
