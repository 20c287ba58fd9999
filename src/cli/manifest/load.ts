import { fromJson, isMessage } from "@bufbuild/protobuf";
import { ActorSchema } from "../../../gen/ateapi/actor_pb.js";
import { ActorTemplateSchema } from "../../../gen/ateapi/template_pb.js";
import { WarmPoolSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { metadataOf, pathOf } from "../../model/refs.js";
import { type Path, YamlFault } from "../../model/yaml/value.js";
import type { Kind, Resource } from "../kinds/kind.js";
import { type Terminal, withoutPasswords } from "../terminal.js";
import { type Complain, decodeMessage } from "./decode.js";
import { camelCase, isMapping, parseDocuments, valueAt } from "./documents.js";
import { warnOfDriverFaults } from "./driver-warnings.js";
import { checkUnits, violationsIn } from "./rules.js";
import { readText } from "./text.js";
import { translateTemplate } from "./translate.js";

/** One mistake in a generated file repeats in every object, and would scroll the first report away. */
const FAULTS_SHOWN_MAX = 20;
/** Reading stops here, so that a file that is all mistakes is not walked to its end. */
const FAULTS_FOUND_MAX = 100;

interface Fault {
  readonly line: number;
  readonly message: string;
}

class TooManyFaults extends Error {}

/** What was found in one file. A fault stops the command, and a warning does not. */
interface Findings {
  readonly faults: Fault[];
  readonly warnings: Fault[];
}

/** Reads every object in the files, and prints their warnings. If any has a fault, it prints those and gives undefined. */
export async function loadManifests(
  terminal: Terminal,
  kind: Kind,
  files: readonly string[],
  atespace: string | undefined,
): Promise<Resource[] | undefined> {
  const objects = new Map<string, Resource>();
  const lines = { faults: [] as string[], warnings: [] as string[] };
  let stoppedEarly = false;
  for (const file of files) {
    const label = file === "-" ? "stdin" : file;
    const text = await readText(file, terminal.streams.stdin).catch((error: unknown) => {
      throw new Error(`cannot read ${label}: ${(error as Error).message}`);
    });
    const findings: Findings = { faults: [], warnings: [] };
    try {
      collect(objects, findings, kind, text, atespace);
    } catch (error) {
      if (error instanceof YamlFault) findings.faults.push(error);
      else if (error instanceof TooManyFaults) stoppedEarly = true;
      else throw error;
    }
    for (const severity of ["faults", "warnings"] as const) {
      for (const { line, message } of findings[severity].sort((a, b) => a.line - b.line))
        lines[severity].push(`${label}:${line}: ${message}`);
    }
  }

  const { faults, warnings } = lines;
  if (faults.length > 0) {
    for (const fault of faults.slice(0, FAULTS_SHOWN_MAX)) terminal.fail(fault);
    if (faults.length > FAULTS_SHOWN_MAX)
      terminal.note(`and ${stoppedEarly ? "at least " : ""}${faults.length - FAULTS_SHOWN_MAX} more`);
    return undefined;
  }
  for (const warning of warnings) terminal.note(`warning: ${withoutPasswords(warning)}`);
  if (objects.size === 0 && warnings.length > 0) throw new Error(`the manifest holds no ${kind.name}`);
  return [...objects.values()];
}

/** Adds one file's objects to `objects`, by atespace and name. */
function collect(
  objects: Map<string, Resource>,
  { faults, warnings }: Findings,
  kind: Kind,
  text: string,
  atespace: string | undefined,
): void {
  const documents = parseDocuments(text);
  if (documents.length === 0) faults.push({ line: 1, message: "the manifest is empty" });

  for (const document of documents) {
    for (const [root, written] of itemsOf(kind, document.value)) {
      const before = faults.length;
      // The server ignores a status, and every revision has its own.
      if (isMapping(written)) written.delete("status");
      const addTo =
        (list: Fault[], originOf = (path: Path) => path): Complain =>
        (path, message) => {
          const origin = originOf(path);
          const line = document.lineOf([...root, ...origin], camelCase);
          list.push({ line, message: `${pathText(origin) || kind.name}: ${message}` });
          if (faults.length >= FAULTS_FOUND_MAX) throw new TooManyFaults();
        };
      const source =
        kind.schema === ActorTemplateSchema
          ? translateTemplate(written, { refuse: addTo(faults), warn: addTo(warnings) })
          : { value: written, originOf: undefined };
      if (!source) continue;

      const complain = addTo(faults, source.originOf);
      const json = decodeMessage(kind.schema, source.value, [], complain);
      if (faults.length > before) continue;

      const object: Resource = fromJson(kind.schema, json);
      if (kind.scoped) fillAtespace(object, atespace, complain);
      for (const { field, description } of violationsIn(kind, object))
        complain(parsePath(field), description);
      if (faults.length > before) continue;

      if (isMessage(object, ActorTemplateSchema)) {
        const warn = addTo(warnings, source.originOf);
        warnOfDriverFaults(object, warn);
        // A template with a uid was printed by `berth get`, and must be created again as the server had it.
        checkUnits(object, object.metadata?.uid ? warn : complain);
      }
      const key = pathOf(metadataOf(object));
      if (objects.has(key)) complain(["metadata", "name"], `an earlier ${kind.name} has this name too`);
      objects.set(key, object);
    }
  }
}

/** A document is one object, a list of them, or a list as `berth get` or `kubectl get` prints it. */
function itemsOf(kind: Kind, value: unknown): [Path, unknown][] {
  if (Array.isArray(value)) return value.map((item, index) => [[index], item]);
  if (isMapping(value)) {
    const keys = [...value.keys()].map(camelCase).filter((key) => key !== "nextPageToken");
    const key = keys.includes("apiVersion") ? "items" : kind.listKey;
    const items = valueAt(value, key);
    if (Array.isArray(items) && (key === "items" || keys.length === 1))
      return items.map((item, index) => [[key, index], item]);
  }
  return [[[], value]];
}

function fillAtespace(object: Resource, flag: string | undefined, complain: Complain): void {
  const { metadata } = object;
  if (!metadata) return;
  metadata.atespace ||= flag ?? DEFAULT_ATESPACE;
  if (flag !== undefined && metadata.atespace !== flag) {
    complain(["metadata", "atespace"], `is ${metadata.atespace}, but -a says ${flag}: leave one of them out`);
  }
  if ((isMessage(object, ActorSchema) || isMessage(object, WarmPoolSchema)) && object.actorTemplate)
    object.actorTemplate.atespace ||= metadata.atespace;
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
