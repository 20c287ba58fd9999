import type { BerthClient } from "../../client/client.js";
import { unlessNotFound } from "../../client/errors.js";
import { metadataOf, pathOf, type Ref, refTo } from "../../model/refs.js";
import { actors } from "../kinds/actors.js";
import { atespaces } from "../kinds/atespaces.js";
import { egressPolicies } from "../kinds/egress-policies.js";
import type { ManifestKind, Referring, Resource } from "../kinds/kind.js";
import { quotas } from "../kinds/quotas.js";
import { tags } from "../kinds/tags.js";
import { templates } from "../kinds/templates.js";
import { MANIFEST_KINDS } from "../manifest/kinds.js";
import type { Entry } from "../manifest/load.js";

/** Names an object of any kind. */
export interface Target {
  readonly kind: ManifestKind;
  readonly ref: Ref;
}

export function targetOf({ kind, object }: Entry): Target {
  return { kind, ref: refTo(object) };
}

export function idOf({ kind, ref }: Target): string {
  return `${kind.name} ${pathOf(ref)}`;
}

/** The objects that must exist before this one can. */
export function needsOf({ kind, object }: Entry): Target[] {
  const { atespace, name } = metadataOf(object);
  const { actorTemplate, sourceTag, sourceActor } = object as Referring;
  const home = kind === quotas ? name : atespace;
  const needs: [ManifestKind, Ref | undefined][] = [
    [atespaces, home ? { atespace: "", name: home } : undefined],
    [templates, actorTemplate],
    [tags, sourceTag],
    [actors, kind === egressPolicies ? { atespace, name } : sourceActor],
  ];
  return needs.flatMap(([needed, ref]) => (ref ? [{ kind: needed, ref }] : []));
}

/** By kind, except that an actor which starts from a tag follows that tag, and the tag its own actor. */
export function inOrderOfCreation(entries: readonly Entry[]): Entry[] {
  const left = new Map(entries.map((entry) => [idOf(targetOf(entry)), entry]));
  const ordered: Entry[] = [];
  function visit(target: Target): void {
    const entry = left.get(idOf(target));
    if (!entry) return;
    left.delete(idOf(target));
    needsOf(entry).forEach(visit);
    ordered.push(entry);
  }
  for (const kind of MANIFEST_KINDS)
    for (const entry of entries) if (entry.kind === kind) visit(targetOf(entry));
  return ordered;
}

/** Undefined if the server has no such object. */
export function findLive(client: BerthClient, { kind, ref }: Target): Promise<Resource | undefined> {
  return unlessNotFound(kind.get(client, ref));
}
