import { type Sandbox, SandboxPhase } from "../../../gen/berth/v1/agent_pb.js";
import { OUTPUT_BYTES_MAX } from "../../model/limits.js";
import { messageOf } from "../../model/text.js";
import type { SandboxDriver } from "../driver.js";
import { type AgentLog, shorten } from "../messages.js";
import { nameOf, type Report } from "./sandbox-reports.js";

// What is kept of a run that has ended: its files, and the end of its output.

/**
 * Saves the files if the server asks for that, and then removes them. Gives the STOPPED report, which builds on the
 * `earlier` one: if the server called a salvage off too late, it must still hear that it was written.
 */
export async function salvageOrDiscard(
  sandbox: Sandbox,
  earlier: Report,
  { driver, log }: { driver: SandboxDriver; log: AgentLog },
  signal: AbortSignal,
): Promise<Report> {
  const { id, salvage, actorUid } = sandbox;
  let report = earlier;
  try {
    if (salvage) {
      const output = report.output?.length ? report.output : await lastOutput(driver, id);
      report = { phase: SandboxPhase.STOPPED, snapshotUuid: salvage.uuid, output };
      const written = await driver.endedRuns?.salvage(id, actorUid, salvage, signal);
      report = { ...report, snapshotUri: written?.uri };
      if (written) log.info(`saved the volumes of ${nameOf(sandbox)}, for 'berth recover'`);
    }
    await driver.endedRuns?.discard(id);
    return report;
  } catch (error) {
    log.warn(`cannot ${salvage ? "save" : "remove"} the volumes of ${nameOf(sandbox)}: ${messageOf(error)}`);
    return { ...report, reason: "SalvageFailed", message: shorten(messageOf(error)) };
  }
}

/** Empty if the driver has none, or fails to give it. */
export async function lastOutput(driver: SandboxDriver, sandboxId: string): Promise<Uint8Array> {
  return (await driver.output?.(sandboxId, OUTPUT_BYTES_MAX).catch(() => undefined)) ?? new Uint8Array();
}
