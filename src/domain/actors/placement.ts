import { type Actor, ActorState, type Snapshot } from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { latestSnapshot } from "../../model/actor.js";
import { environmentOf } from "../../model/environment.js";
import { ACCESS, CHECKPOINT, DISK_LIMIT, EGRESS, GUEST, SHARED_SNAPSHOTS } from "../../model/features.js";
import { metadataOf, pathOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { templateClass } from "../../model/sandbox-class.js";
import { actorSize } from "../../model/size.js";
import type { Demand } from "../../scheduler/demand.js";
import { noPlacement, type Plan } from "../../scheduler/explanation.js";
import { recordEvent } from "../events/events.js";
import type { Ledger } from "../ledger.js";
import { idleSecondsOf } from "../lifetimes/timers.js";
import { isEvacuee } from "../queue/tables.js";
import { breachOfQuota, hasQuota } from "../quotas/limits.js";
import { snapshotRef } from "../snapshots/snapshots.js";
import { templateOf } from "../templates/templates.js";
import { book } from "../workers/assignments.js";
import { FLEET } from "../workers/tables.js";
import { announce, NO_AGENT, notReady, resourcesOf, subjectOf, transition, withStatus } from "./status.js";

/** What placement asks of a snapshot. */
export type Saved = Pick<
  Snapshot,
  "store" | "locality" | "fidelity" | "actorTemplateUid" | "sandboxRuntime" | "features"
>;

/** The scheduler's choice, timed and counted as a placement. */
export function chooseWorker(
  ledger: Ledger,
  actor: Actor,
  demand: Demand,
  preferred?: string,
): Worker | undefined {
  const startMs = performance.now();
  const worker = ledger.index(FLEET).choose(demand, preferred);
  const seconds = (performance.now() - startMs) / 1000;
  const refused = worker ? undefined : { actor, demand };
  ledger.measure({ sandboxClass: demand.sandboxClass, found: worker !== undefined, refused, seconds });
  return worker;
}

/** Decides a placement without making it. A resume passes `chooseWorker`, so that it is counted. */
export function plan(
  ledger: Ledger,
  actor: Actor,
  allowColdStart: boolean,
  choose = (demand: Demand): Worker | undefined => ledger.index(FLEET).choose(demand),
  snapshot: Saved | undefined = latestSnapshot(actor),
): Plan {
  const template = templateOf(ledger, actor);
  let demand = demandOf(ledger, actor, snapshot);
  if (allowColdStart && demand.memoryOf && !ledger.index(FLEET).choose(demand))
    demand = { ...demand, memoryOf: undefined };

  const worker = choose(demand);
  if (!worker) return { demand, target: noPlacement(demand, ledger.index(FLEET).tally(demand)) };
  if (!worker.status?.agent || template.containers.length > 0) return { demand, target: worker };
  demand = { ...demand, placementOnly: true };
  return { demand, target: ledger.index(FLEET).choose(demand) ?? nothingToStart(template) };
}

/** As `plan`, for an actor that does not count against its atespace's quota yet. */
export function planWithinQuota(
  ledger: Ledger,
  actor: Actor,
  allowColdStart: boolean,
  choose?: (demand: Demand) => Worker | undefined,
): Plan {
  const { atespace } = metadataOf(actor);
  if (hasQuota(ledger, atespace) && !isEvacuee(ledger, actor)) {
    const demand = loosestDemand(ledger, actor, allowColdStart);
    const breach = breachOfQuota(ledger, atespace, demand);
    if (breach) return { demand, target: breach() };
  }
  return plan(ledger, actor, allowColdStart, choose);
}

/** Books an actor on a worker. With no agent there to wait for, it is RUNNING at once. */
export function place(
  ledger: Ledger,
  actor: Actor,
  worker: Worker,
  demand: Demand,
  traceparent = ledger.traceparent,
): Actor {
  const snapshot = latestSnapshot(actor);
  const cold = snapshot?.fidelity === SnapshotFidelity.MEMORY && !demand.memoryOf;
  const restore =
    snapshot &&
    snapshotRef(
      snapshot.uuid,
      snapshot.generation,
      snapshot.locality !== "",
      cold ? SnapshotFidelity.VOLUMES : snapshot.fidelity,
      snapshot.writerUid,
    );
  const workerAssignment = book(ledger, actor, worker, resourcesOf(ledger, actor), {
    restore,
    traceparent,
    env: worker.status?.agent ? environmentOf(actor, templateOf(ledger, actor)) : [],
    idleSuspendSeconds: idleSecondsOf(ledger, actor),
  });
  const placed = withStatus(actor, {
    workerAssignment,
    assignedNode: worker.nodeName,
    appliedResources: actor.status?.desiredResources,
  });
  recordEvent(ledger, "actor placed", subjectOf(placed));
  if (worker.status?.agent) {
    const message = `placed on worker ${metadataOf(worker).name}${cold ? ", without the snapshot's memory" : ""}`;
    return transition(ledger, placed, ActorState.RESUMING, notReady("Starting", message));
  }
  announce(ledger, "actor resumed", placed);
  return transition(ledger, placed, ActorState.RUNNING, NO_AGENT);
}

/** What a waiting actor is matched by: `plan` finds a worker exactly if one meets this demand. */
export function loosestDemand(ledger: Ledger, actor: Actor, allowColdStart: boolean): Demand {
  const demand = demandOf(ledger, actor, latestSnapshot(actor));
  const placementOnly = templateOf(ledger, actor).containers.length === 0;
  return { ...demand, memoryOf: allowColdStart ? undefined : demand.memoryOf, placementOnly };
}

function demandOf(ledger: Ledger, actor: Actor, snapshot: Saved | undefined): Demand {
  const template = templateOf(ledger, actor);
  // Memory from another template would bring the old program back, so a change of template starts cold.
  const warm =
    snapshot?.fidelity === SnapshotFidelity.MEMORY && snapshot.actorTemplateUid === metadataOf(template).uid;
  return {
    sandboxClass: templateClass(template),
    labels: [
      ...Object.entries(template.workerSelector?.matchLabels ?? {}),
      ...Object.entries(actor.workerSelector?.matchLabels ?? {}),
    ],
    tolerations: template.tolerations,
    size: actorSize(resourcesOf(ledger, actor)),
    holder: snapshot?.locality ?? "",
    store: snapshot?.store ?? "",
    memoryOf: warm ? present(snapshot.sandboxRuntime) : undefined,
    features: [...(snapshot?.features ?? []), ...featuresFor(actor, template)],
    placementOnly: false,
  };
}

function featuresFor(actor: Actor, template: ActorTemplate): string[] {
  const { interactive, egressRules } = template;
  const idles = (actor.idleSuspendSeconds ?? template.idleSuspendSeconds) > 0;
  return [
    ...(interactive || idles || actor.publicPorts.length > 0 || actor.allPortsPublic ? [ACCESS] : []),
    ...(interactive ? [GUEST] : []),
    ...(template.snapshotConfig?.intervalSeconds ? [CHECKPOINT] : []),
    ...(template.diskLimit ? [DISK_LIMIT] : []),
    ...(actor.status?.buildsGolden ? [SHARED_SNAPSHOTS] : []),
    ...(actor.status?.egressPolicy || egressRules.length > 0 ? [EGRESS] : []),
  ];
}

function nothingToStart(template: ActorTemplate): Refusal {
  return new Refusal(
    "TEMPLATE_HAS_NO_CONTAINER",
    `template ${pathOf(metadataOf(template))} has no container, and every worker that fits has an agent, which needs one to start; use a template with a container`,
  );
}
