import { timestampDate } from "@bufbuild/protobuf/wkt";
import type { z } from "zod";
import { type Actor, ActorState, TtlMode } from "../../../gen/ateapi/actor_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { parseQuantity, toUnits } from "../../model/quantity.js";
import { metadataOf, present } from "../../model/refs.js";
import { actorSize } from "../../model/size.js";
import { GatewayRefusal } from "../refusal.js";
import { notServed } from "./errors.js";
import { sandboxIdOf, STARTED_LABEL } from "./ids.js";
import { describeNetwork } from "./network.js";
import type { metricsRequest } from "./requests.js";
import type { Session } from "./session.js";
import { templateOf } from "./templates.js";

/** The SDK turns its features on by the version of E2B's daemon. The guest has all that this one has. */
const ENVD_VERSION = "0.6.4";
const MEBIBYTE = 2 ** 20;
/** A caller's "now" is rounded to a second, and comes from another clock. */
const NOW_SLACK_SECONDS = 5;

function identityOf(actor: Actor): object {
  return {
    sandboxID: sandboxIdOf(metadataOf(actor)),
    templateID: templateIdOf(actor),
    clientID: "berth",
    envdVersion: ENVD_VERSION,
  };
}

/** What the SDK needs in order to talk to a sandbox. Give it only to a caller whom the server has treated as an editor. */
export function accessTo({ tokens, domain }: Session, actor: Actor): object {
  const id = sandboxIdOf(metadataOf(actor));
  return {
    ...identityOf(actor),
    domain,
    envdAccessToken: tokens.of(id, "guest"),
    trafficAccessToken: actor.allPortsPublic ? undefined : tokens.of(id, "ports"),
  };
}

export function templateIdOf({ sourceTag, actorTemplate }: Actor): string {
  return present(sourceTag ?? actorTemplate).name;
}

export function startedMsOf(actor: Actor): number {
  const [, digits = 0] = /^(\d{1,15})$/.exec(actor.labels[STARTED_LABEL] ?? "") ?? [];
  return Number(digits);
}

/** E2B has no other states. One that has crashed counts as paused, and `connect` says how to recover it. */
export function sandboxStateOf(actor: Actor): "running" | "paused" {
  return [ActorState.RUNNING, ActorState.RESUMING].includes(stateOf(actor)) ? "running" : "paused";
}

/** A sandbox as a list shows it. */
export function summaryOf(actor: Actor, template: ActorTemplate): object {
  const { cpuCount, memTotal, diskTotal } = limitsOf(actor, template);
  const end = actor.status?.expireTime ?? conditionOf(actor, "Ready")?.time;
  return {
    ...identityOf(actor),
    alias: templateIdOf(actor),
    metadata: actor.annotations,
    state: sandboxStateOf(actor),
    startedAt: new Date(startedMsOf(actor)),
    endAt: timestampDate(present(end)),
    cpuCount,
    memoryMB: Math.round(memTotal / MEBIBYTE),
    diskSizeMB: Math.round(diskTotal / MEBIBYTE),
  };
}

export async function getInfo(session: Session, actor: Actor): Promise<object> {
  const template = await templateOf(session, actor);
  const pauses = [TtlMode.RUN_THEN_SUSPEND, TtlMode.RUN_THEN_SUSPEND_WITHOUT_MEMORY].includes(actor.ttlMode);
  return {
    ...summaryOf(actor, template),
    ...describeNetwork(actor, template),
    domain: session.domain,
    lifecycle: { onTimeout: pauses ? "pause" : "kill", autoResume: !actor.noWake },
  };
}

/** One sample, which is taken now. */
export async function getMetrics(
  session: Session,
  actor: Actor,
  { start = 0, end = Infinity }: z.output<typeof metricsRequest>,
): Promise<object[]> {
  const { client, call, atespace } = session;
  const timestampUnix = Math.floor(Date.now() / 1000);
  if (end < timestampUnix - NOW_SLACK_SECONDS)
    throw notServed("past metrics", "leave out end, or see what was booked with 'berth usage'");
  if (start > timestampUnix + NOW_SLACK_SECONDS || stateOf(actor) !== ActorState.RUNNING) return [];
  const [{ actors }, template] = await Promise.all([
    client.usage.measureActors({ atespace, names: [metadataOf(actor).name] }, call),
    templateOf(session, actor),
  ]);
  const { use, error } = present(actors[0]);
  if (!use) throw new GatewayRefusal(503, `the sandbox cannot be measured: ${error}`);
  const limits = limitsOf(actor, template);
  const sample = {
    ...limits,
    timestamp: new Date(),
    timestampUnix,
    cpuUsedPct: (100 * use.cpuCores) / (limits.cpuCount || 1),
    memUsed: Math.round(use.memoryBytes),
    memCache: 0,
    diskUsed: Math.round(use.diskBytes),
  };
  return [sample];
}

/** 0 stands for no limit. */
function limitsOf(
  actor: Actor,
  template: ActorTemplate,
): Record<"cpuCount" | "memTotal" | "diskTotal", number> {
  const { cpu, memory } = actorSize(actor.status?.desiredResources ?? template.resources);
  return {
    cpuCount: toUnits(cpu),
    memTotal: toUnits(memory),
    diskTotal: toUnits(parseQuantity(template.diskLimit) ?? 0n),
  };
}
