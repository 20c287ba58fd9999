import type { Actor, EgressRefusal } from "../../../gen/ateapi/actor_pb.js";
import type { EgressPolicy, EgressRule } from "../../../gen/ateapi/egress_pb.js";
import type { EgressReport } from "../../../gen/berth/v1/agent_pb.js";
import { POLICY_NAME } from "../../model/egress.js";
import { EGRESS, hasFeatures } from "../../model/features.js";
import { EGRESS_REFUSALS_KEPT_MAX } from "../../model/limits.js";
import { actorKey, metadataOf, pathOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { announce, withStatus } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import { attachedWorker, type SessionRef } from "../agents/attachment.js";
import type { Ledger } from "../ledger.js";
import { checkGuard, type Guard, newMetadata, save } from "../objects.js";
import { requeue } from "../queue/queue.js";
import { requireClaimed } from "../warm-pools/membership.js";
import { assignmentOf, workerNamed } from "../workers/assignments.js";
import { ASSIGNMENTS } from "../workers/tables.js";

export function policyOf(actor: Actor, guard?: Guard): EgressPolicy {
  const [policy, subject] = [
    actor.status?.egressPolicy,
    `the egress policy of actor ${pathOf(metadataOf(actor))}`,
  ];
  if (!policy)
    throw new Refusal("NOT_FOUND", `${subject} does not exist, so its template's rules apply; create it`);
  checkGuard(policy, guard, subject);
  return policy;
}

export function newPolicy(ledger: Ledger, actor: Actor, rules: EgressRule[]): EgressPolicy {
  const metadata = newMetadata(ledger, { atespace: metadataOf(actor).atespace, name: POLICY_NAME });
  return { $typeName: "ateapi.EgressPolicy", metadata, rules };
}

export function createPolicy(ledger: Ledger, actor: Actor, { rules }: EgressPolicy): EgressPolicy {
  if (actor.status?.egressPolicy)
    throw new Refusal(
      "ALREADY_EXISTS",
      `actor ${pathOf(metadataOf(actor))} has an egress policy already; update it`,
    );
  const policy = newPolicy(ledger, actor, rules);
  setPolicy(ledger, actor, policy);
  return policy;
}

export function updatePolicy(ledger: Ledger, actor: Actor, spec: EgressPolicy): EgressPolicy {
  const metadata = metadataOf(policyOf(actor, spec.metadata));
  const policy = {
    ...spec,
    metadata: { ...metadata, version: metadata.version + 1n, updateTime: ledger.time },
  };
  setPolicy(ledger, actor, policy);
  return policy;
}

export function deletePolicy(ledger: Ledger, actor: Actor, guard: Guard | undefined): EgressPolicy {
  const policy = policyOf(actor, guard);
  setPolicy(ledger, actor, undefined);
  return policy;
}

export function reportRefusals(
  ledger: Ledger,
  session: SessionRef,
  { sandboxId, refusals }: EgressReport,
): void {
  attachedWorker(ledger, session);
  const booking = ledger.get(ASSIGNMENTS, { scope: session.worker, name: sandboxId })?.booking;
  if (!booking || booking.releasing || refusals.length === 0) return;
  const actor = present(ledger.get(ACTORS, actorKey(booking)));
  const isRepeated = ({ hostname, port }: EgressRefusal): boolean =>
    refusals.some((each) => each.hostname === hostname && each.port === port);
  const egressRefusals = [
    ...refusals.map((each) => ({ ...each, time: ledger.time })),
    ...present(actor.status).egressRefusals.filter((each) => !isRepeated(each)),
  ].slice(0, EGRESS_REFUSALS_KEPT_MAX);
  save(ledger, ACTORS, withStatus(actor, { egressRefusals }));
}

function setPolicy(ledger: Ledger, actor: Actor, egressPolicy: EgressPolicy | undefined): void {
  requireClaimed(actor);
  const assignment = assignmentOf(ledger, actor);
  if (assignment && egressPolicy && !hasFeatures(workerNamed(ledger, assignment.worker), [EGRESS])) {
    throw new Refusal(
      "AGENT_LACKS_FEATURE",
      `worker ${assignment.worker} has no agent that enforces egress rules; upgrade its agent, or suspend the actor first`,
    );
  }
  if (assignment) ledger.put(ASSIGNMENTS, { ...assignment, egressPolicy });
  announce(ledger, "actor updated", actor, "egress policy");
  requeue(ledger, save(ledger, ACTORS, withStatus(actor, { egressPolicy })));
}
