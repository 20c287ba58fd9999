import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { SandboxRuntimeSchema } from "../../../gen/ateapi/common_pb.js";
import {
  type Sandbox,
  SandboxPhase,
  type SandboxReportSchema,
  type SnapshotRef,
} from "../../../gen/berth/v1/agent_pb.js";
import { messageOf } from "../../model/text.js";
import { type SandboxDriver, SandboxFailure, type SavedSnapshot } from "../driver.js";
import { shorten } from "../messages.js";

export type Report = Omit<MessageInitShape<typeof SandboxReportSchema>, "$typeName">;

/**
 * The report for a run that has ended. A save that was called off is reported as FAILED, since the server
 * would ignore a SAVED and go on believing that the sandbox runs.
 */
export function finalReport(sandbox: Sandbox, outcome: Report): Report {
  if (outcome.phase !== SandboxPhase.SAVED || outcome.snapshotUuid === sandbox.save?.uuid) return outcome;
  return failureReport(
    SandboxPhase.FAILED,
    "the sandbox was stopped for a save that was called off",
    "SandboxLost",
  );
}

/** Adds the template and the runtime that the actor runs with, which are kept with its snapshot. */
export function withOrigin(
  snapshot: SnapshotRef,
  { template }: Sandbox,
  { runtime }: SandboxDriver,
): SnapshotRef {
  const actorTemplateUid = template?.metadata?.uid ?? "";
  return { ...snapshot, actorTemplateUid, sandboxRuntime: create(SandboxRuntimeSchema, runtime) };
}

export function savedReport(asked: SnapshotRef, { fidelity, uri, loss }: SavedSnapshot): Report {
  const why = loss && fidelity < asked.fidelity && { reason: loss.reason, message: shorten(loss.message) };
  return { phase: SandboxPhase.SAVED, snapshotUuid: asked.uuid, fidelity, snapshotUri: uri, ...why };
}

export function failureReport(phase: SandboxPhase, error: unknown, usualReason: string): Report {
  const { reason, workerFault } =
    error instanceof SandboxFailure ? error : { reason: usualReason, workerFault: false };
  return { phase, reason, workerFault, message: shorten(messageOf(error)) };
}

/** For the log. */
export function nameOf({ id, actor }: Pick<Sandbox, "id" | "actor">): string {
  return actor ? `actor ${actor.atespace}/${actor.name}` : `sandbox ${id}`;
}
