import {
  type Actor,
  type ActorCrash,
  ActorSchema,
  ActorState,
  SalvageState,
  type Snapshot,
} from "../../../gen/ateapi/actor_pb.js";
import { type Condition, ConditionStatus, SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { listPages } from "../../client/pages.js";
import { hostOf, isSettled, isWaiting, latestSnapshot } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { pathOf } from "../../model/refs.js";
import { enumText, labelsText, orNone, sizeText } from "../output/cells.js";
import type { Terminal } from "../terminal.js";
import type { Kind } from "./kind.js";

/** Whether the actor is changing state, queued for room or being resized. */
export function isPending(actor: Actor): boolean {
  return !isSettled(actor) || isWaiting(actor) || conditionOf(actor, "Resizing") !== undefined;
}

export function readinessOf(actor: Actor): Condition | undefined {
  return conditionOf(actor, "Ready");
}

/** An actor's state, and the condition that says most about it. */
export function statusText(actor: Actor): string {
  const { reason, message } =
    conditionOf(actor, "OperationFailed") ?? conditionOf(actor, "Resizing") ?? readinessOf(actor) ?? {};
  const why = [reason, message].filter(Boolean).join(": ");
  return `actor ${actor.metadata?.name ?? ""} is ${enumText(ActorState, actor.status?.state)} (${why})`;
}

/** Warns, if the actor's last save or start kept less than its template prefers. */
export function warnOfStateLoss(terminal: Terminal, actor: Actor | undefined): void {
  const loss = actor && isSettled(actor) && conditionOf(actor, "StateLost");
  if (loss) terminal.note(`warning: actor ${actor.metadata?.name ?? ""}: ${loss.message}`);
}

/** What has become of the files of a run that crashed. */
export function salvageText({ worker, salvage }: ActorCrash): string {
  if (!salvage) return "not saved";
  if (salvage.state === SalvageState.PENDING) return `to be saved by the agent of worker ${worker}`;
  return salvage.state === SalvageState.SAVED
    ? "saved, for 'berth recover'"
    : `not saved: ${salvage.message}`;
}

/** Where a placed actor is, and whether it runs. */
export function placementText(actor: Actor): string {
  const [worker, address] = [orNone(hostOf(actor)), addressOf(actor)];
  if (!isSettled(actor)) return `placed on worker ${worker}, not ready yet`;
  return readinessOf(actor)?.reason === "NoAgent"
    ? `placed on worker ${worker}, not started: the worker has no agent`
    : `running on worker ${worker}${address ? `, at ${address}` : ""}`;
}

/** `3 (VOLUMES, durable)`, or where a local one is. */
export function snapshotText(snapshot: Snapshot | undefined): string {
  if (!snapshot) return orNone("");
  const { generation, fidelity, locality } = snapshot;
  return `${generation} (${enumText(SnapshotFidelity, fidelity)}, ${locality ? `on ${locality}` : "durable"})`;
}

export function addressOf({ status }: Actor): string | undefined {
  return status?.workerAssignment?.address;
}

/** The template's name, with its atespace if that differs from the actor's or the pool's. */
export function templateText({ metadata, actorTemplate }: Pick<Actor, "metadata" | "actorTemplate">): string {
  const { atespace = "", name = "" } = actorTemplate ?? {};
  return atespace === metadata?.atespace ? name : pathOf({ atespace, name });
}

export const actors: Kind<Actor> = {
  name: "actor",
  plural: "actors",
  scoped: true,
  schema: ActorSchema,
  listKey: "actors",
  columns: [
    { title: "STATE", cell: ({ status }) => enumText(ActorState, status?.state) },
    { title: "READY", cell: (actor) => enumText(ConditionStatus, readinessOf(actor)?.status) },
    {
      title: "REASON",
      cell: (actor) => conditionOf(actor, "Resizing")?.type ?? orNone(readinessOf(actor)?.reason),
    },
    { title: "TEMPLATE", cell: templateText },
    { title: "WORKER", cell: (actor) => orNone(hostOf(actor)) },
    { title: "ADDRESS", cell: (actor) => orNone(addressOf(actor)) },
    { title: "SNAPSHOT", wide: true, cell: (actor) => snapshotText(latestSnapshot(actor)) },
    { title: "NODE", wide: true, cell: ({ status }) => orNone(status?.workerAssignment?.nodeName) },
    { title: "SELECTOR", wide: true, cell: (actor) => labelsText(actor.workerSelector?.matchLabels) },
    { title: "DESIRED", wide: true, cell: ({ status }) => sizeText(status?.desiredResources) },
    { title: "APPLIED", wide: true, cell: ({ status }) => sizeText(status?.appliedResources) },
    { title: "WARMPOOL", wide: true, cell: ({ status }) => orNone(status?.warmPool) },
    { title: "CLAIM", wide: true, cell: ({ status }) => orNone(status?.claimId) },
    { title: "LABELS", wide: true, cell: ({ labels }) => labelsText(labels) },
  ],
  get: ({ control }, actor) => control.getActor({ actor }),
  async *list({ control }, atespace) {
    for await (const page of listPages(control.listActors, { atespace })) yield page.actors;
  },
  create: ({ control }, actor) => control.createActor({ actor }),
  delete: ({ control }, actor, { anyState, timeoutMs }) =>
    control.deleteActor({ actor, anyState }, { timeoutMs }),
};
