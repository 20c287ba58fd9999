import type { DescMessage } from "@bufbuild/protobuf";
import { ActorTemplateSchema } from "../../../gen/ateapi/template_pb.js";
import { Null, type Path } from "../../model/yaml/value.js";
import type { Complain } from "./decode.js";
import { camelCase, isMapping, valueAt } from "./documents.js";
import { mapping, REWRITES } from "./revisions.js";

/** Both take the path of a part as the user wrote it. */
interface Report {
  readonly warn: Complain;
  readonly refuse: Complain;
}

interface Translation {
  /** The document in Berth's form, not yet checked. */
  readonly value: unknown;
  /** Where the user wrote the part that `value` has at this path. */
  readonly originOf?: (path: Path) => Path;
}

/**
 * Rewrites a template of any revision of Substrate in Berth's form. Gives undefined for the other Kubernetes
 * objects that often share its file.
 */
export function translateTemplate(written: unknown, report: Report): Translation | undefined {
  if (!isMapping(written)) return { value: written };
  const kind = written.get("kind");
  if (typeof kind === "string" && kind !== "ActorTemplate") {
    report.warn(["kind"], `this ${kind} is skipped: ${adviceForKind(kind, written)}`);
    return undefined;
  }

  const translator = new Translator(report);
  const template = translator.message(ActorTemplateSchema, written, [], []);
  const originOf = (path: Path) => translator.originOf(path);
  // A manifest in Berth's own form must keep its meaning, so it gets none of Substrate's defaults.
  if (translator.rewrote)
    applyDefaults(template, written, (path, message) => report.warn(originOf(path), message));
  return { value: template, originOf };
}

function adviceForKind(kind: string, object: unknown): string {
  const name = valueAt(valueAt(object, "metadata"), "name");
  if (kind === "WorkerPool") return "start workers with 'berth agent', or with the Helm chart's pools";
  if (kind !== "Namespace" && kind !== "Atespace") return "only an ActorTemplate is read";
  return `create it with 'berth create atespace ${typeof name === "string" ? name : "NAME"}'`;
}

/** Supplies what Substrate implies and Berth needs to be told, or warns where that cannot be done. */
function applyDefaults(template: Map<unknown, unknown>, written: unknown, warn: Complain): void {
  if (valueAt(template, "sandboxConfig") === undefined) {
    template.set("sandboxConfig", mapping({ sandboxClass: "gvisor" }));
    // A custom resource, which has a `spec`, defaults to gvisor. In Substrate 1.0 the pool decides, so gvisor is a guess.
    if (!valueAt(written, "spec"))
      warn([], "names no class, so it gets gvisor: write sandboxConfig: {sandboxClass: CLASS} to choose");
  }
  const containers = valueAt(template, "containers");
  if (!Array.isArray(containers) || containers.length !== 1) return;
  const resources = valueAt(containers[0], "resources");
  if (resources && !valueAt(template, "resources")) template.set("resources", resources);
  if (!valueAt(containers[0], "wakeupProbe")) {
    warn(
      ["containers", 0],
      "has no probe, so its actors get no address: write wakeupProbe: {httpGet: {path: /, port: 80}}, or the path and port that it serves",
    );
  }
}

/** Applies `REWRITES` to a copy of a document, since YAML's aliases let several templates share one part. */
class Translator {
  /** Whether any key was not in Berth's form. */
  rewrote = false;
  readonly #report: Report;
  /** For each key that has moved, where it was written. */
  readonly #origins = new Map<string, Path>();

  constructor(report: Report) {
    this.#report = report;
  }

  originOf(path: Path): Path {
    for (let length = path.length; length > 0; length--) {
      const origin = this.#origins.get(idOf(path.slice(0, length)));
      if (origin) return [...origin, ...path.slice(length)];
    }
    return path;
  }

  /** Translates the mapping that was written at `from`, and that belongs at `to`. */
  message(schema: DescMessage, written: Map<unknown, unknown>, from: Path, to: Path): Map<unknown, unknown> {
    const result = new Map<unknown, unknown>();
    for (const [key, value, origin] of this.#entries(schema, written, from)) {
      const target = [...to, String(key)];
      if (result.has(key))
        this.#report.refuse(origin, `gives ${String(key)} a second time: keep one of the two`);
      if (origin.join() !== target.join()) this.#origins.set(idOf(target), origin);
      const inner = schema.field[camelCase(key)]?.message;
      const translate = (item: unknown, ...index: number[]): unknown =>
        inner && isMapping(item)
          ? this.message(inner, item, [...origin, ...index], [...target, ...index])
          : item;
      result.set(
        key,
        Array.isArray(value) ? value.map((item, index) => translate(item, index)) : translate(value),
      );
    }
    return result;
  }

  /** A mapping's keys and values in Berth's form, each with the path of the key that it comes from. */
  *#entries(
    schema: DescMessage,
    parent: Map<unknown, unknown>,
    from: Path,
  ): Generator<[unknown, unknown, Path]> {
    for (const [key, value] of parent) {
      // A top-level `sandboxClass` is wrapped in a message, which the user did not write and no path should name.
      const isWrapped = key === "sandboxClass" && camelCase(from.at(-1)) === key;
      const origin = isWrapped ? from : [...from, String(key)];
      if (from.length === 0 && key === "spec" && isMapping(value)) {
        this.rewrote = true;
        yield* this.#entries(schema, value, origin);
        continue;
      }
      const below = (complain: Complain) => (message: string, child?: string) =>
        complain(child === undefined ? origin : [...origin, child], message);
      const entry = { value, parent, warn: below(this.#report.warn), refuse: below(this.#report.refuse) };
      const rewrite = REWRITES[`${schema.name}.${camelCase(key)}`];
      if (rewrite && value instanceof Null) continue;
      const replacement = rewrite?.(entry);
      if (replacement) this.rewrote = true;
      else yield [key, value, origin];
      for (const [newKey, newValue] of Object.entries(replacement ?? {})) yield [newKey, newValue, origin];
    }
  }
}

function idOf(path: Path): string {
  return JSON.stringify(path.map(camelCase));
}
