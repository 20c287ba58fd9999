import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { Tag } from "../../../gen/ateapi/tag_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import type { View } from "../../ledger/memory.js";
import { keyOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { plan } from "../actors/placement.js";
import type { Ledger } from "../ledger.js";
import { startFrom } from "../snapshots/sharing.js";
import { templateOf } from "../templates/templates.js";
import { TAGS } from "./tables.js";
import { mayStartFrom } from "./tags.js";

/** Undefined also if somebody has deleted it, and made another tag of that name. */
export function goldenTagOf(view: View, template: ActorTemplate): Tag | undefined {
  const { goldenTag, snapshotTime } = template.status?.goldenSnapshotStatus ?? {};
  const tag = goldenTag && view.get(TAGS, keyOf(goldenTag));
  const made = tag?.metadata?.createTime;
  return made && snapshotTime && timestampMs(made) === timestampMs(snapshotTime) ? tag : undefined;
}

/** Gives an actor that has never run its template's golden snapshot, if that is as good as a cold start and a worker can restore it. */
export function withGolden(ledger: Ledger, actor: Actor): Actor {
  const template = templateOf(ledger, actor);
  const tag = goldenTagOf(ledger, template);
  // It was booted with the secrets of the template's atespace, so its memory may hold what only those could fetch.
  const snapshot = tag && mayStartFrom(actor, tag) ? tag.status?.snapshot : undefined;
  const { lastAssignedGeneration, desiredResources } = present(actor.status);
  if (!snapshot || lastAssignedGeneration > 0 || desiredResources) return actor;
  // An entrypoint that is restored would not see the actor's variables.
  const hasEntrypoint =
    !template.interactive ||
    template.containers.some(({ command, args }) => command.length + args.length > 0);
  if (actor.env.length > 0 && hasEntrypoint) return actor;
  return plan(ledger, actor, false, undefined, snapshot).target instanceof Refusal
    ? actor
    : startFrom(ledger, actor, snapshot);
}
