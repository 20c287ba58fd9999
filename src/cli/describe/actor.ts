import { timestampDate } from "@bufbuild/protobuf/wkt";
import { type Actor, ActorState, TtlMode } from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import type { BerthClient } from "../../client/client.js";
import { reasonOf } from "../../client/errors.js";
import { hostOf, latestSnapshot } from "../../model/actor.js";
import type { Ref } from "../../model/refs.js";
import { ALLOWANCE_TITLES, allowanceRows } from "../egress.js";
import { actors, addressOf, salvageText, templateText } from "../kinds/actors.js";
import { ageText, enumText, labelsText, orNone, quantityText, sizeText } from "../output/cells.js";
import { tolerationsText } from "../taints.js";
import { conditionsSection, fieldLines, metadataFields, section, timeAndAge } from "./sections.js";

export async function describeActor(client: BerthClient, ref: Ref): Promise<string[]> {
  const actor = await actors.get(client, ref);
  const template = await client.control
    .getActorTemplate({ actorTemplate: actor.actorTemplate })
    .catch((error: unknown) => {
      // It may lie in an atespace that the caller cannot see.
      if (reasonOf(error) !== "PERMISSION_DENIED") throw error;
      return undefined;
    });
  const { state, crash, workerAssignment, conditions, snapshots = [] } = actor.status ?? {};
  const { desiredResources, appliedResources, warmPool, claimId } = actor.status ?? {};
  const holder = latestSnapshot(actor)?.locality;
  return [
    ...fieldLines({
      Name: ref.name,
      Atespace: ref.atespace,
      State: enumText(ActorState, state),
      ...(crash && {
        Crash: crash.message,
        Crashed: timeAndAge(crash.crashTime),
        "Crashed on": crash.worker,
        Files: salvageText(crash),
      }),
      ...(holder && state === ActorState.SUSPENDED && { Paused: `on worker ${holder}` }),
      Worker: hostOf(actor),
      Address: addressOf(actor),
      Node: workerAssignment?.nodeName,
      Template: templateText(actor) + (template ? "" : ", which you may not read"),
      ...(template && { Class: template.sandboxConfig?.sandboxClass }),
      ...(warmPool && { "Warm pool": warmPool, Claim: claimId || "none: it is still a member" }),
      ...(desiredResources
        ? {
            "Desired size": sizeText(desiredResources),
            "Applied size": sizeText(appliedResources),
            ...(template && { "Template size": sizeText(template.resources) }),
          }
        : template && {
            CPU: quantityText(template.resources, "cpu"),
            Memory: quantityText(template.resources, "memory"),
          }),
      ...settingFields(actor, template),
      Selector: labelsText(actor.workerSelector?.matchLabels),
      ...(template && {
        "Template selector": labelsText(template.workerSelector?.matchLabels),
        Tolerations: tolerationsText(template.tolerations),
      }),
      ...metadataFields(actor),
    }),
    ...conditionsSection(conditions),
    ...section(
      "May reach",
      ALLOWANCE_TITLES,
      allowanceRows(actor.status?.egressPolicy?.rules ?? template?.egressRules ?? []),
    ),
    ...section(
      "Was refused",
      ["HOST", "PORT", "AGE", "WHY"],
      actor.status?.egressRefusals.map(({ hostname, port, time, message }) =>
        [hostname, port ? String(port) : "", ageText(time), message].map(orNone),
      ) ?? [],
    ),
    ...section(
      "Snapshots",
      ["GENERATION", "FIDELITY", "WHERE"],
      snapshots.map(({ generation, fidelity, locality, durableSnapshot }) => [
        String(generation),
        enumText(SnapshotFidelity, fidelity),
        durableSnapshot?.object?.snapshotUri ?? `worker ${locality}`,
      ]),
    ),
  ];
}

/** Only those that are set. A variable's value may be a secret, so only its name is shown. */
function settingFields(actor: Actor, template: ActorTemplate | undefined): Record<string, string> {
  const idleSeconds = actor.idleSuspendSeconds ?? template?.idleSuspendSeconds;
  const expireTime = actor.status?.expireTime;
  return {
    ...(Object.keys(actor.labels).length > 0 && { Labels: labelsText(actor.labels) }),
    ...(actor.env.length > 0 && { Variables: actor.env.map(({ name }) => name).join(", ") }),
    ...(actor.publicPorts.length > 0 && { "Public ports": actor.publicPorts.join(", ") }),
    ...(actor.allPortsPublic && { "Public ports": "all" }),
    ...(Object.keys(actor.annotations).length > 0 && { Annotations: JSON.stringify(actor.annotations) }),
    ...(actor.noWake && { Wakes: "only when it is resumed" }),
    ...(actor.ttlMode !== TtlMode.UNSPECIFIED && { "TTL mode": enumText(TtlMode, actor.ttlMode) }),
    ...(idleSeconds && { "Suspends after": `${idleSeconds} s with no connection` }),
    ...(expireTime && { Expires: timestampDate(expireTime).toISOString() }),
  };
}
