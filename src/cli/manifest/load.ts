import { metadataOf, pathOf } from "../../model/refs.js";
import { type Path, YamlFault } from "../../model/yaml/value.js";
import { actors } from "../kinds/actors.js";
import { egressPolicies } from "../kinds/egress-policies.js";
import type { ManifestKind, Resource } from "../kinds/kind.js";
import { type Terminal, withoutPasswords } from "../terminal.js";
import { camelCase, isMapping, parseDocuments, valueAt } from "./documents.js";
import { exportedPolicy, madeByServer } from "./exported.js";
import { manifestFiles } from "./files.js";
import { kindOf, MANIFEST_KINDS } from "./kinds.js";
import { type Reading, readObject } from "./object.js";
import { readText } from "./text.js";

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

/** One object of a manifest. */
export interface Entry {
  readonly kind: ManifestKind;
  readonly object: Resource;
  /** Why it is not to be applied or deleted, if it is one that the server makes itself. */
  readonly skipped?: string;
}

/** Reads every object in the files as one kind, and prints their warnings. If any has a fault, it prints those and gives undefined. */
export async function loadManifests(
  terminal: Terminal,
  kind: ManifestKind,
  files: readonly string[],
  atespace: string | undefined,
): Promise<Resource[] | undefined> {
  return (await load(terminal, kind, files, { atespace, mayExist: false }))?.map(({ object }) => object);
}

/** The same for files and directories that hold any kinds. */
export async function loadEntries(
  terminal: Terminal,
  paths: readonly string[],
  atespace: string | undefined,
): Promise<Entry[] | undefined> {
  return load(terminal, undefined, await manifestFiles(paths), { atespace, mayExist: true });
}

async function load(
  terminal: Terminal,
  only: ManifestKind | undefined,
  files: readonly string[],
  reading: Reading,
): Promise<Entry[] | undefined> {
  const entries = new Map<string, Entry>();
  const lines = { faults: [] as string[], warnings: [] as string[] };
  let stoppedEarly = false;
  for (const file of files) {
    const label = file === "-" ? "stdin" : file;
    const text = await readText(file, terminal.streams.stdin).catch((error: unknown) => {
      throw new Error(`cannot read ${label}: ${(error as Error).message}`);
    });
    const findings: Findings = { faults: [], warnings: [] };
    try {
      collect(entries, findings, only, text, reading);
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
  if (only && entries.size === 0 && warnings.length > 0)
    throw new Error(`the manifest holds no ${only.name}`);
  return [...entries.values()];
}

/** Adds one file's objects to `entries`, by kind, atespace and name. */
function collect(
  entries: Map<string, Entry>,
  { faults, warnings }: Findings,
  only: ManifestKind | undefined,
  text: string,
  reading: Reading,
): void {
  const documents = parseDocuments(text);
  if (documents.length === 0) faults.push({ line: 1, message: "the manifest is empty" });

  for (const document of documents) {
    const addTo =
      (list: Fault[], root: Path, subject: string) =>
      (path: Path, message: string, hidePath = false): void => {
        const line = document.lineOf([...root, ...path], camelCase);
        list.push({ line, message: `${(!hidePath && pathText(path)) || subject}: ${message}` });
        if (faults.length >= FAULTS_FOUND_MAX) throw new TooManyFaults();
      };
    const add = (kind: ManifestKind, root: Path, written: unknown): void => {
      const [refuse, warn] = [addTo(faults, root, kind.name), addTo(warnings, root, kind.name)];
      const object = readObject(kind, written, reading, { refuse, warn });
      if (!object) return;
      const key = `${kind.name} ${pathOf(metadataOf(object))}`;
      if (entries.has(key)) refuse(["metadata", "name"], `an earlier ${kind.name} has this name too`);
      entries.set(key, { kind, object, skipped: madeByServer(kind, written) });
    };
    for (const { root, written, listed } of itemsOf(only ? [only] : MANIFEST_KINDS, document.value)) {
      const kind = only ?? kindOf(written, listed, addTo(faults, root, "object"));
      if (kind) add(kind, root, written);
      const policy = !only && kind === actors && exportedPolicy(written);
      if (policy) add(egressPolicies, [...root, "status", "egressPolicy"], policy);
    }
  }
}

interface Item {
  readonly root: Path;
  readonly written: unknown;
  /** The kind of the List response that holds it. */
  readonly listed?: ManifestKind;
}

/** A document is one object, a list of them, a list as `kubectl get` prints it, or any number of those of `berth get`. */
function itemsOf(kinds: readonly ManifestKind[], value: unknown): Item[] {
  const itemsAt = (root: Path, list: unknown[], listed?: ManifestKind): Item[] =>
    list.map((written, index) => ({ root: [...root, index], written, listed }));
  if (Array.isArray(value)) return itemsAt([], value);
  const keys = isMapping(value)
    ? [...value.keys()].map(camelCase).filter((key) => key !== "nextPageToken")
    : [];
  const items = valueAt(value, "items");
  if (keys.includes("apiVersion") && Array.isArray(items)) return itemsAt(["items"], items);
  const lists = kinds.flatMap((kind) => {
    const list = valueAt(value, kind.listKey);
    return Array.isArray(list) ? [itemsAt([kind.listKey], list, kind)] : [];
  });
  return lists.length > 0 && lists.length === keys.length ? lists.flat() : [{ root: [], written: value }];
}

function pathText(path: Path): string {
  const steps = path.map((step) =>
    /^[a-z_][\w-]*$/i.test(String(step)) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return steps.join("").replace(/^\./, "");
}
