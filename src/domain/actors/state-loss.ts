import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { type Cause, trueBecause, withCondition, without } from "../../model/conditions.js";
import { present } from "../../model/refs.js";
import type { Ledger } from "../ledger.js";
import { templateOf } from "../templates/templates.js";
import { announce, withStatus } from "./status.js";

// The `StateLost` condition. Each function returns the actor, and leaves saving it to the caller.

/** They label a metric, so an agent cannot add to them. */
export const LOSS_REASONS = ["Unsupported", "CheckpointFailed", "ColdStart", "Crashed", "Unexplained"];

/** Says why a new snapshot holds less than the template prefers or, if it does not, drops what was said before. */
export function noteKept(
  ledger: Ledger,
  actor: Actor,
  kept: SnapshotFidelity,
  { reason, message }: Cause,
  asked = SnapshotFidelity.MEMORY,
): Actor {
  const preferred = present(templateOf(ledger, actor).snapshotConfig).preferredFidelity;
  if (kept >= preferred || kept >= asked) return forgetLoss(actor);
  return noteLoss(ledger, actor, {
    reason: LOSS_REASONS.includes(reason) ? reason : "Unexplained",
    message: `its snapshot keeps ${SnapshotFidelity[kept]} where its template prefers ${SnapshotFidelity[preferred]}, so its processes start afresh: ${message || "the agent gave no cause"}`,
  });
}

export function noteColdStart(ledger: Ledger, actor: Actor): Actor {
  const message =
    "it was started without its snapshot's memory, which is of another template or of a runtime that no worker with room has";
  return noteLoss(ledger, actor, { reason: "ColdStart", message });
}

export function forgetLoss(actor: Actor): Actor {
  return withStatus(actor, { conditions: without(present(actor.status).conditions, "StateLost") });
}

function noteLoss(ledger: Ledger, actor: Actor, cause: Cause): Actor {
  announce(ledger, "state lost", actor, cause);
  const others = present(forgetLoss(actor).status).conditions;
  return withStatus(actor, {
    conditions: withCondition(others, trueBecause("StateLost", cause), ledger.time),
  });
}
