import { create } from "@bufbuild/protobuf";
import { type Actor, SnapshotOwner } from "../../../gen/ateapi/actor_pb.js";
import { type Tag, TagScope, TagStatusSchema } from "../../../gen/ateapi/tag_pb.js";
import { keyOf, metadataOf, pathOf, present, type Ref } from "../../model/refs.js";
import { invalid, Refusal } from "../../model/refusal.js";
import type { Ledger } from "../ledger.js";
import { findGuarded, type Guard, insert, save } from "../objects.js";
import { addReference, dropReference, snapshotToShare } from "../snapshots/sharing.js";
import { templateOf } from "../templates/templates.js";
import { TAGS } from "./tables.js";

/** Every server holds them all in memory. */
const TAGS_PER_ATESPACE_MAX = 10_000;

/** Names the durable snapshot that the actor has now. */
export function createTag(ledger: Ledger, spec: Tag, source: Actor): Tag {
  const { atespace } = metadataOf(spec);
  if (ledger.count(TAGS, atespace) >= TAGS_PER_ATESPACE_MAX)
    throw new Refusal(
      "LIMIT_EXCEEDED",
      `atespace ${atespace} has ${TAGS_PER_ATESPACE_MAX} tags; delete some first`,
    );
  const snapshot = { ...snapshotToShare(source), owner: SnapshotOwner.TAG };
  addReference(ledger, snapshot);
  const actorTemplateUid = metadataOf(templateOf(ledger, source)).uid;
  const status = create(TagStatusSchema, { snapshot, actorTemplateUid, actorTemplate: source.actorTemplate });
  return insert(ledger, TAGS, { ...spec, status });
}

export function updateTag(ledger: Ledger, spec: Tag): Tag {
  const ref = metadataOf(spec);
  const tag = findGuarded(ledger, TAGS, ref, ref);
  const source = pathOf(present(tag.sourceActor));
  if (pathOf(present(spec.sourceActor)) !== source)
    throw invalid([
      { field: "tag.source_actor", description: `cannot change from ${source}; only the scope can` },
    ]);
  return tag.scope === spec.scope ? tag : save(ledger, TAGS, { ...tag, scope: spec.scope });
}

export function deleteTag(ledger: Ledger, ref: Ref, guard: Guard | undefined): Tag {
  const tag = findGuarded(ledger, TAGS, ref, guard);
  dropReference(ledger, present(tag.status?.snapshot));
  ledger.remove(TAGS, tag);
  return tag;
}

export function mayStartFrom(actor: Actor, tag: Tag): boolean {
  return tag.scope === TagScope.PUBLISHED || metadataOf(tag).atespace === metadataOf(actor).atespace;
}

/** The tag that a new actor is to start from. Another tenant learns nothing of one that is not published. */
export function sourceTagOf(ledger: Ledger, spec: Actor): Tag | undefined {
  if (!spec.sourceTag) return undefined;
  const [tag, path] = [ledger.get(TAGS, keyOf(spec.sourceTag)), pathOf(spec.sourceTag)];
  if (!tag || !mayStartFrom(spec, tag))
    throw new Refusal("NOT_FOUND", `tag ${path} does not exist, or is another atespace's and not published`);
  const template = pathOf(present(tag.status?.actorTemplate));
  if (spec.actorTemplate && pathOf(spec.actorTemplate) !== template)
    throw new Refusal(
      "TEMPLATE_INCOMPATIBLE",
      `tag ${path} was taken under template ${template}; use that, or leave the template out`,
    );
  return tag;
}
