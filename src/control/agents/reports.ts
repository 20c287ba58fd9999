import type { AttachRequest, Heartbeat } from "../../../gen/berth/v1/agent_pb.js";
import { noteDisk, noteDrift } from "../../domain/agents/attachment.js";
import {
  reportProgress,
  reportResize,
  reportSandbox,
  reportSwept,
  reportUpload,
} from "../../domain/agents/reports.js";
import { reportMeasurements, reportOutput, reportSearch, reportStore } from "../../domain/agents/requests.js";
import { reportRefusals } from "../../domain/egress/policies.js";
import { command, type Command } from "../../domain/ledger.js";
import { reportIdle } from "../../domain/lifetimes/idleness.js";
import { reportCheckpoint } from "../../domain/snapshots/checkpoints.js";
import type { AgentSession } from "./session.js";

/** What a message from an agent asks of the ledger. */
export interface Report extends Command<unknown> {
  /** Named to the agent if the command returns false, which says that this has ended. */
  readonly subject?: string;
}

/** Undefined for a message that needs no write. */
export function reportOf(
  session: AgentSession,
  message: Exclude<AttachRequest["message"], { case: "hello" }>,
): Report | undefined {
  const { case: kind, value } = message;
  switch (kind) {
    case "sandbox":
      return {
        subject: value.id,
        ...command("report sandbox", session.actorsOf(value.id), (ledger) =>
          reportSandbox(ledger, session, value),
        ),
      };
    case "upload":
      return {
        subject: value.snapshotUuid,
        ...command("report upload", [], (ledger) => reportUpload(ledger, session, value)),
      };
    case "resize":
      return {
        subject: value.sandboxId,
        ...command("report resize", session.actorsOf(value.sandboxId), (ledger) =>
          reportResize(ledger, session, value),
        ),
      };
    case "output":
      return command("report output", [], (ledger) => reportOutput(ledger, session, value));
    case "search":
      return command("report search", [], (ledger) => reportSearch(ledger, session, value));
    case "progress":
      return command("report progress", session.actorsOf(value.subject), (ledger) =>
        reportProgress(ledger, session, value),
      );
    case "idle":
      return command("report idle", [], (ledger) => reportIdle(ledger, session, value));
    case "egress":
      return command("report egress refusals", session.actorsOf(value.sandboxId), (ledger) =>
        reportRefusals(ledger, session, value),
      );
    case "checkpoint":
      return {
        subject: value.snapshotUuid,
        ...command("report checkpoint", session.actorsOf(value.sandboxId), (ledger) =>
          reportCheckpoint(ledger, session, value),
        ),
      };
    case "store":
      return command("report store", [], (ledger) => reportStore(ledger, session, value));
    case "measure":
      return command("report measurements", [], (ledger) => reportMeasurements(ledger, session, value));
    case "swept":
      return command("report sweep", [], (ledger) => reportSwept(ledger, session, value));
    case "heartbeat":
      return heartbeatReport(session, value);
    // A kind from a newer agent.
    case undefined:
      return undefined;
  }
}

function heartbeatReport(session: AgentSession, { sandboxIds, lowDisk }: Heartbeat): Report | undefined {
  const drift = session.compare(sandboxIds);
  const diskChanged = session.lowOnDisk !== (lowDisk !== "");
  session.lowOnDisk = lowDisk !== "";
  if (drift === undefined && !diskChanged) return undefined;
  return command("report heartbeat", [], (ledger) => {
    if (drift !== undefined) noteDrift(ledger, session, drift);
    if (diskChanged) noteDisk(ledger, session, lowDisk);
  });
}
