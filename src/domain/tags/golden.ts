import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type Actor, ActorSchema, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { TagSchema, TagScope } from "../../../gen/ateapi/tag_pb.js";
import {
  type ActorTemplate,
  ActorTemplateStatusSchema,
  GoldenSnapshotMode,
  type GoldenSnapshotStatusSchema,
} from "../../../gen/ateapi/template_pb.js";
import { Verb } from "../../../gen/berth/store/v1/store_pb.js";
import type { View } from "../../ledger/memory.js";
import { durableSnapshot, isSettled, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { goldenName } from "../../model/names.js";
import { type Key, keyOf, metadataOf, type Ref, refTo } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { createActor } from "../actors/actors.js";
import { finishDelete } from "../actors/endings.js";
import { deleteActor, resumeActor, suspendActor } from "../actors/lifecycle.js";
import { operationOf } from "../actors/operations.js";
import { ACTORS } from "../actors/tables.js";
import type { Ledger } from "../ledger.js";
import { TEMPLATES } from "../templates/tables.js";
import { goldenTagOf } from "./golden-start.js";
import { createTag, deleteTag } from "./tags.js";

// A golden snapshot is made as a user would make one: an actor is started, suspended, tagged and deleted.

/** The first pause is the grace period. By default they run from 30 s to over eight hours. */
const BACKOFF_DOUBLINGS_MAX = 10;

export function lacksGolden(view: View, template: ActorTemplate): boolean {
  return (
    template.snapshotConfig?.goldenSnapshotConfig?.mode === GoldenSnapshotMode.ENABLED &&
    !goldenTagOf(view, template)
  );
}

/** Takes the next step towards a template's golden snapshot. Each change of the actor that builds it brings on another. */
export function tendGolden(ledger: Ledger, key: Key): void {
  const template = ledger.get(TEMPLATES, key);
  if (!template || !lacksGolden(ledger, template)) return;
  if (ledger.clock.nowMs < (template.status?.goldenSnapshotStatus?.retryAtMs ?? 0)) return;
  const builder = builderOf(ledger, template);
  if (!builder) {
    start(ledger, template);
    return;
  }
  if (!isSettled(builder) || operationOf(ledger, builder)) return;
  const failure = conditionOf(builder, "OperationFailed") ?? conditionOf(builder, "StateLost");
  if (stateOf(builder) === ActorState.RUNNING && !failure) {
    suspendActor(ledger, builder, Verb.SUSPEND);
    return;
  }
  const cause = failure ?? conditionOf(builder, "Ready");
  if (stateOf(builder) === ActorState.SUSPENDED && !failure && durableSnapshot(builder))
    publish(ledger, template, builder);
  else backOff(ledger, template, `${cause?.reason ?? ""}: ${cause?.message ?? ""}`);
  deleteActor(ledger, builder, true);
}

/** For a template that is being deleted. */
export function dropGolden(ledger: Ledger, template: ActorTemplate): void {
  const [tag, builder] = [
    goldenTagOf(ledger, template),
    lacksGolden(ledger, template) && builderOf(ledger, template),
  ];
  if (tag) deleteTag(ledger, metadataOf(tag), undefined);
  if (builder) finishDelete(ledger, builder, "unconfirmed");
}

function start(ledger: Ledger, template: ActorTemplate): void {
  const spec = create(ActorSchema, {
    metadata: goldenRef(template),
    actorTemplate: refTo(template),
    idleSuspendSeconds: 0,
    ttlSeconds: 0,
  });
  const begin = (target: Ledger): Actor =>
    resumeActor(target, createActor(target, spec, { buildsGolden: true }));
  const refusal = refusalOf(ledger, begin);
  const { errorMessage, failures } = template.status?.goldenSnapshotStatus ?? {};
  if (!refusal) begin(ledger);
  // The next tick tries again, since room may come at any time.
  else if (!errorMessage?.startsWith(refusal.reason))
    setStatus(ledger, template, { errorMessage: `${refusal.reason}: ${refusal.message}`, failures });
}

function publish(ledger: Ledger, template: ActorTemplate, builder: Actor): void {
  const spec = create(TagSchema, {
    metadata: goldenRef(template),
    scope: TagScope.ATESPACE,
    sourceActor: refTo(builder),
  });
  const refusal = refusalOf(ledger, (draft) => createTag(draft, spec, builder));
  if (refusal) backOff(ledger, template, `${refusal.reason}: ${refusal.message}`);
  else
    setStatus(ledger, template, {
      goldenTag: refTo(createTag(ledger, spec, builder)),
      snapshotTime: ledger.time,
    });
}

function backOff(ledger: Ledger, template: ActorTemplate, errorMessage: string): void {
  const { failures = 0 } = template.status?.goldenSnapshotStatus ?? {};
  const pauseMs = ledger.settings.workerGraceMs * 2 ** Math.min(failures, BACKOFF_DOUBLINGS_MAX);
  setStatus(ledger, template, {
    errorMessage,
    failures: failures + 1,
    retryAtMs: ledger.clock.nowMs + pauseMs,
  });
}

/** The version stays, since a caller may guard a delete with the one that it was given at creation. */
function setStatus(
  ledger: Ledger,
  template: ActorTemplate,
  goldenSnapshotStatus: MessageInitShape<typeof GoldenSnapshotStatusSchema>,
): void {
  ledger.put(TEMPLATES, { ...template, status: create(ActorTemplateStatusSchema, { goldenSnapshotStatus }) });
}

function refusalOf(ledger: Ledger, attempt: (draft: Ledger) => unknown): Refusal | undefined {
  try {
    ledger.rehearse(attempt);
    return undefined;
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

function builderOf(ledger: Ledger, template: ActorTemplate): Actor | undefined {
  const actor = ledger.get(ACTORS, keyOf(goldenRef(template)));
  return actor?.status?.buildsGolden ? actor : undefined;
}

function goldenRef(template: ActorTemplate): Ref {
  const { atespace, uid } = metadataOf(template);
  return { atespace, name: goldenName(uid) };
}
