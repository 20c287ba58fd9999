import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { type Actor, ActorState, TtlMode } from "../../../gen/ateapi/actor_pb.js";
import {
  type Condition,
  ConditionStatus,
  type SandboxRuntime,
  SnapshotFidelity,
} from "../../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { EvacuationState, type Worker } from "../../../gen/ateapi/worker_pb.js";
import type { BerthClient } from "../../client/client.js";
import { listPages } from "../../client/pages.js";
import { hostOf, latestSnapshot } from "../../model/actor.js";
import type { Ref } from "../../model/refs.js";
import { workerClass } from "../../model/sandbox-class.js";
import { ALLOWANCE_TITLES, allowanceRows } from "../egress.js";
import { atespaceOption, type CommonFlags, kindArgument } from "../flags.js";
import { actors, addressOf, salvageText, templateText } from "../kinds/actors.js";
import { type Kind, refOf, type Resource } from "../kinds/kind.js";
import { warmPools } from "../kinds/warm-pools.js";
import { agentText, namedUsage, stateColumn, usageText, workers } from "../kinds/workers.js";
import { ageText, enumText, labelsText, orNone, quantityText, sizeText } from "../output/cells.js";
import { MOVE_TITLES, moveRow, tallyText } from "../output/moves.js";
import { align } from "../output/table.js";
import { withSession } from "../session.js";
import { taintsText, tolerationsText } from "../taints.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

export function addDescribeCommand(program: Command, terminal: Terminal): void {
  program
    .command("describe")
    .summary("Show a worker, an actor or a warm pool in full")
    .description(
      "Show one object with its conditions. A worker also has its evacuation and the actors that it hosts, an actor its sizes, its claim and its snapshots, and a warm pool the reason why it is short.",
    )
    .addArgument(kindArgument(workers, actors, warmPools))
    .argument("<name>", "Its name.")
    .addOption(atespaceOption())
    .addHelpText("after", examples("berth describe worker w1", "berth describe actor a1 -a team-a"))
    .action((kind: Kind, name: string, flags: CommonFlags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const describe = kind === workers ? describeWorker : kind === actors ? describeActor : describePool;
        terminal.print(await describe(client, refOf(kind, name, flags.atespace)));
      }),
    );
}

async function describeWorker(client: BerthClient, ref: Ref): Promise<string[]> {
  const worker = await workers.get(client, ref);
  const hosted: string[][] = [];
  for await (const page of listPages(client.control.listWorkerActorAssignments, { worker: ref })) {
    for (const { actor, resources, releasing } of page.actorAssignments) {
      const size = [quantityText(resources, "cpu"), quantityText(resources, "memory")];
      hosted.push([orNone(actor?.atespace), orNone(actor?.name), ...size, releasing ? "releasing" : "held"]);
    }
  }
  return [
    ...fields({
      Name: ref.name,
      Class: workerClass(worker) ?? "none: it has not registered, so it takes no actors",
      State: stateColumn.cell(worker),
      ...evacuationFields(worker),
      Agent: agentText(worker) || "none: actors are placed here, not started",
      "Snapshot store": worker.status?.agent?.snapshotStore,
      Slots: usageText(worker, "slots"),
      CPU: usageText(worker, "cpu"),
      Memory: usageText(worker, "memory"),
      ...Object.fromEntries(namedUsage(worker)),
      Labels: labelsText(worker.labels),
      Taints: taintsText(worker.taints),
      Pool: worker.workerPool,
      Namespace: worker.workerNamespace,
      Node: worker.nodeName,
      Pod: worker.workerPod,
      IPs: worker.ips.join(", "),
      Epoch: String(worker.epoch),
      Runtime: runtimeText(worker.status?.defaultRuntime),
      "Also restores": worker.status?.restorableRuntimes.map(runtimeText).join("; "),
      ...metadataFields(worker),
    }),
    ...conditionsSection(worker.status?.conditions),
    ...section("Moves", MOVE_TITLES, worker.status?.evacuation?.moves.map(moveRow) ?? []),
    ...section("Moved with a loss", MOVE_TITLES, worker.status?.evacuation?.losses.map(moveRow) ?? []),
    ...section("Actors", ["ATESPACE", "NAME", "CPU", "MEMORY", "SLOT"], hosted.sort()),
  ];
}

async function describeActor(client: BerthClient, ref: Ref): Promise<string[]> {
  const { reasonOf } = await import("../../client/errors.js");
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
    ...fields({
      Name: ref.name,
      Atespace: ref.atespace,
      State: enumText(ActorState, state),
      ...(crash && {
        Crash: crash.message,
        Crashed: timeText(crash.crashTime),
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

async function describePool(client: BerthClient, ref: Ref): Promise<string[]> {
  const pool = await warmPools.get(client, ref);
  const { ready = 0, starting = 0, failures = 0, conditions } = pool.status ?? {};
  return [
    ...fields({
      Name: ref.name,
      Atespace: ref.atespace,
      Template: templateText(pool),
      Size: String(pool.size),
      Ready: String(ready),
      Starting: String(starting),
      "Failed rounds": String(failures),
      ...metadataFields(pool),
    }),
    ...conditionsSection(conditions),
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

function evacuationFields(worker: Worker): Record<string, string | undefined> {
  const evacuation = worker.status?.evacuation;
  if (!evacuation) return {};
  return {
    Evacuation: `${enumText(EvacuationState, evacuation.state)}: ${tallyText(worker)}`,
    "Evacuation began": timeText(evacuation.startTime),
  };
}

function conditionsSection(conditions: readonly Condition[] = []): string[] {
  return section(
    "Conditions",
    ["TYPE", "STATUS", "REASON", "AGE", "MESSAGE"],
    conditions.map(({ type, status, reason, time, message }) =>
      [type, enumText(ConditionStatus, status), reason, ageText(time), message].map(orNone),
    ),
  );
}

function metadataFields({ metadata }: Resource): Record<string, string | undefined> {
  return {
    UID: metadata?.uid,
    Version: metadata?.version.toString(),
    Created: timeText(metadata?.createTime),
    Updated: timeText(metadata?.updateTime),
  };
}

function timeText(time: Timestamp | undefined): string | undefined {
  return time && `${timestampDate(time).toISOString()} (${ageText(time)} ago)`;
}

function runtimeText(runtime: SandboxRuntime | undefined): string {
  const attributes = runtime?.version?.attributes.map(({ key, value }) => `${key}=${value}`) ?? [];
  return [runtime?.sandboxClass, runtime?.version?.schemaVersion, ...attributes].filter(Boolean).join(" ");
}

function fields(values: Record<string, string | undefined>): string[] {
  return align(Object.entries(values).map(([label, value]) => [`${label}:`, orNone(value)]));
}

function section(title: string, header: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  return ["", `${title}:`, ...align([header, ...rows]).map((line) => `  ${line}`)];
}
