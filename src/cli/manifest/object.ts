import { fromJson, isMessage, type JsonObject } from "@bufbuild/protobuf";
import { ActorTemplateSchema } from "../../../gen/ateapi/template_pb.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { Null, type Path } from "../../model/yaml/value.js";
import type { ManifestKind, Referring, Resource } from "../kinds/kind.js";
import { secrets } from "../kinds/secrets.js";
import { templates } from "../kinds/templates.js";
import { warmPools } from "../kinds/warm-pools.js";
import { type Complain, decodeMessage } from "./decode.js";
import { isMapping } from "./documents.js";
import { warnOfDriverFaults } from "./driver-warnings.js";
import { isNameOf } from "./kinds.js";
import { checkUnits, violationsIn } from "./rules.js";
import { translateTemplate } from "./translate.js";

/** Where one object's faults and warnings go. Each takes a path as the user wrote it. */
interface Reports {
  /** With `hidePath`, only the line is shown. */
  readonly refuse: (path: Path, message: string, hidePath?: boolean) => void;
  readonly warn: Complain;
}

export interface Reading {
  /** From `-a`. */
  readonly atespace: string | undefined;
  /** Whether the object may exist already, so that what only a new one needs is not asked for. */
  readonly mayExist: boolean;
}

/** Turns one parsed object into its message, and checks it. Undefined if it has a fault, or is skipped. */
export function readObject(
  kind: ManifestKind,
  document: unknown,
  { atespace, mayExist }: Reading,
  reports: Reports,
): Resource | undefined {
  let faults = 0;
  const refuse: Complain = (path, message) => {
    faults++;
    // A slip of YAML can turn a part of a secret's value into a key.
    reports.refuse(path, message, kind === secrets && message.startsWith("unknown key"));
  };
  const written = isMapping(document) ? withoutEnvelope(kind, document) : document;
  const source =
    kind === templates
      ? translateTemplate(written, { refuse, warn: reports.warn })
      : { value: written, originOf: undefined };
  if (!source) return undefined;
  const atOrigin =
    (report: Complain): Complain =>
    (path, message) =>
      report(source.originOf?.(path) ?? path, message);
  const [complain, warn] = [atOrigin(refuse), atOrigin(reports.warn)];

  const json = decodeMessage(kind.schema, source.value, [], complain);
  if (faults > 0) return undefined;
  const object: Resource = fromJson(kind.schema, json);
  if (kind.scoped) fillAtespace(object, atespace, complain);
  for (const { field, description } of violationsIn(kind, object))
    if (!mayExist || !concernsOnlyCreation(kind, field, json)) complain(parsePath(field), description);
  if (faults === 0 && isMessage(object, ActorTemplateSchema)) {
    warnOfDriverFaults(object, warn);
    // A template with a uid was printed by `berth get`, and must be created again as the server had it.
    checkUnits(object, object.metadata?.uid ? warn : complain);
  }
  return faults > 0 ? undefined : object;
}

/** A copy, since YAML's aliases may share the mapping. The server ignores a status, and every revision has its own. */
function withoutEnvelope(kind: ManifestKind, document: Map<unknown, unknown>): Map<unknown, unknown> {
  const written = new Map(document);
  written.delete("status");
  const stated = written.get("kind");
  // `kind: ActorTemplate` stays, since it is one of the keys by which Substrate's forms get their defaults.
  if (stated instanceof Null || (isNameOf(kind, stated) && stated !== "ActorTemplate"))
    written.delete("kind");
  return written;
}

/** A secret that exists may be named without its value, and a pool that exists may be scaled to nothing. */
function concernsOnlyCreation(kind: ManifestKind, field: string, json: JsonObject): boolean {
  if (kind === secrets) return field === "value" && json.value === undefined;
  return kind === warmPools && field === "size" && json.size === "0";
}

function fillAtespace(object: Resource, flag: string | undefined, complain: Complain): void {
  const { metadata } = object;
  if (!metadata) return;
  metadata.atespace ||= flag ?? DEFAULT_ATESPACE;
  if (flag !== undefined && metadata.atespace !== flag) {
    complain(["metadata", "atespace"], `is ${metadata.atespace}, but -a says ${flag}: leave one of them out`);
  }
  const { actorTemplate, sourceTag, sourceActor } = object as Referring;
  for (const ref of [actorTemplate, sourceTag, sourceActor]) if (ref) ref.atespace ||= metadata.atespace;
}

/** Reads a violation's path, such as `containers[0].name` or `labels["a.b"]`. */
function parsePath(field: string): Path {
  return [...field.matchAll(/\[(\d+)\]|\["(.*)"\]|(\w+)/g)].map(([, index, key, name]) =>
    index === undefined ? (key ?? name ?? "") : Number(index),
  );
}
