import { fromJson, isMessage } from "@bufbuild/protobuf";
import { ActorSchema } from "../../../gen/ateapi/actor_pb.js";
import { WarmPoolSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { ATESPACE_DEFAULT } from "../flags.js";
import type { Kind, Resource } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import { type Complain, decodeMessage } from "./decode.js";
import { type Fault, parseDocuments, type Path } from "./documents.js";
import { violationsIn } from "./rules.js";
import { readText } from "./text.js";

/** One mistake in a generated file repeats in every object, and would scroll the first report away. */
const FAULTS_SHOWN_MAX = 20;

/** Reads every object in the files. If any has a fault, it prints them and gives undefined. */
export async function loadManifests(
  terminal: Terminal,
  kind: Kind,
  files: readonly string[],
  atespace: string | undefined,
): Promise<Resource[] | undefined> {
  const objects = new Map<string, Resource>();
  const complaints: string[] = [];
  for (const file of files) {
    const label = file === "-" ? "stdin" : file;
    const text = await readText(file, terminal.streams.stdin).catch((error: unknown) => {
      throw new Error(`cannot read ${label}: ${(error as Error).message}`);
    });
    const faults = collect(objects, kind, text, atespace).sort((a, b) => a.line - b.line);
    for (const { line, message } of faults) complaints.push(`${label}:${line}: ${message}`);
  }
  if (complaints.length === 0) return [...objects.values()];

  for (const complaint of complaints.slice(0, FAULTS_SHOWN_MAX)) terminal.fail(complaint);
  if (complaints.length > FAULTS_SHOWN_MAX) terminal.note(`and ${complaints.length - FAULTS_SHOWN_MAX} more`);
  return undefined;
}

/** Adds one file's objects to `objects`, by atespace and name, and gives its faults. */
function collect(
  objects: Map<string, Resource>,
  kind: Kind,
  text: string,
  atespace: string | undefined,
): Fault[] {
  const faults: Fault[] = [];
  const documents = parseDocuments(text, faults);
  if (documents.length + faults.length === 0) return [{ line: 1, message: "the manifest is empty" }];

  for (const document of documents) {
    for (const [root, value] of itemsOf(kind, document.value)) {
      const before = faults.length;
      const complain: Complain = (path, message) => {
        const line = document.lineOf([...root, ...path]);
        faults.push({ line, message: `${pathText(path) || kind.name}: ${message}` });
      };
      const json = decodeMessage(kind.schema, value, [], complain);
      if (faults.length > before) continue;

      const object: Resource = fromJson(kind.schema, json);
      if (kind.scoped) fillAtespace(object, atespace, complain);
      for (const { field, description } of violationsIn(kind, object))
        complain(parsePath(field), description);
      if (faults.length > before) continue;

      const key = `${object.metadata?.atespace ?? ""}/${object.metadata?.name ?? ""}`;
      if (objects.has(key)) complain(["metadata", "name"], `an earlier ${kind.name} has this name too`);
      objects.set(key, object);
    }
  }
  return faults;
}

/** A document is one object, a list of them, or a List response as `get` prints it. */
function itemsOf(kind: Kind, value: unknown): [Path, unknown][] {
  if (Array.isArray(value)) return value.map((item, index) => [[index], item]);
  if (value instanceof Map) {
    const entries = [...(value as Map<unknown, unknown>)].filter(
      ([key]) => camelCase(key) !== "nextPageToken",
    );
    const [key, items] = entries[0] ?? [];
    if (entries.length === 1 && camelCase(key) === kind.listKey && Array.isArray(items)) {
      return items.map((item, index) => [[String(key), index], item]);
    }
  }
  return [[[], value]];
}

function fillAtespace(object: Resource, flag: string | undefined, complain: Complain): void {
  const { metadata } = object;
  if (!metadata) return;
  metadata.atespace ||= flag ?? ATESPACE_DEFAULT;
  if (flag !== undefined && metadata.atespace !== flag) {
    complain(["metadata", "atespace"], `is ${metadata.atespace}, but -a says ${flag}: leave one of them out`);
  }
  if ((isMessage(object, ActorSchema) || isMessage(object, WarmPoolSchema)) && object.actorTemplate)
    object.actorTemplate.atespace ||= metadata.atespace;
}

function camelCase(key: unknown): string {
  return String(key).replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

/** Reads a violation's path, such as `containers[0].name` or `labels["a.b"]`. */
function parsePath(field: string): Path {
  return [...field.matchAll(/\[(\d+)\]|\["(.*)"\]|(\w+)/g)].map(([, index, key, name]) =>
    index === undefined ? (key ?? name ?? "") : Number(index),
  );
}

function pathText(path: Path): string {
  const steps = path.map((step) =>
    /^[a-z_][\w-]*$/i.test(String(step)) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return steps.join("").replace(/^\./, "");
}
