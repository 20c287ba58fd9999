import type { Message } from "@bufbuild/protobuf";
import type { ActorTemplate, Container } from "../../../gen/ateapi/template_pb.js";
import { SandboxFailure } from "../driver.js";

// The CLI loads this file and each driver's template.ts, so they import nothing that runs a sandbox.

/** Field names and list indexes, from the template down. */
export type Path = readonly (string | number)[];

/** A part of a template that a built-in driver cannot honour. `berth create` warns of each. */
export interface TemplateFault {
  readonly path: Path;
  /** Why not, and what to write instead. */
  readonly advice: string;
  /** Names the part in the error of the start that it fails. Absent if the driver ignores the part. */
  readonly fatalPart?: string;
}

/** Gives the faults of one value of a template. A falsy result means none. */
export type Check<Value> = (
  value: Value,
  path: Path,
) => TemplateFault | TemplateFault[] | false | "" | 0 | undefined;

/**
 * What a driver does with every field of a message, so a new field does not compile until each driver has a rule:
 * - `"honoured"`: the driver does as the field says.
 * - `"unused"`: the field asks nothing of the driver. It is for the server, or only a name.
 * - `"unsupported"`: the driver cannot honour the field, and the `$check` of a message around it says so.
 * - a `Check`, for a plain value that the driver may not be able to honour.
 * - more rules, for a message or a list of messages that the driver reads.
 */
export type FieldRules<Shape> = {
  readonly [Field in Exclude<keyof Shape, keyof Message>]:
    "unused" | "unsupported" | RuleFor<NonNullable<Shape[Field]>>;
} & { readonly $check?: Check<Shape> };

type RuleFor<Value> = [Value] extends [Message]
  ? FieldRules<Value>
  : [Value] extends [(infer Item extends Message)[]]
    ? FieldRules<Item>
    : "honoured" | Check<Value>;

export function ignored(path: Path, advice: string): TemplateFault {
  return { path, advice };
}

export function fatal(path: Path, fatalPart: string, advice: string): TemplateFault {
  return { path, advice, fatalPart };
}

/** Applies rules to a template, in the order in which they are written. */
export function templateFaults(template: ActorTemplate, rules: FieldRules<ActorTemplate>): TemplateFault[] {
  return faultsIn(template, rules, []);
}

function faultsIn(value: unknown, rule: string | object, path: Path): TemplateFault[] {
  if (value === undefined || typeof rule === "string") return [];
  if (typeof rule === "function") return [(rule as Check<unknown>)(value, path) || []].flat();
  if (Array.isArray(value)) return value.flatMap((item, index) => faultsIn(item, rule, [...path, index]));
  return Object.entries(rule).flatMap(([field, inner]: [string, string | object]) =>
    field === "$check"
      ? faultsIn(value, inner, path)
      : faultsIn((value as Record<string, unknown>)[field], inner, [...path, field]),
  );
}

/** The template's one container. Throws if any fault is fatal, naming each that is. */
export function soleContainer(
  { containers: [container] }: ActorTemplate,
  driver: string,
  faults: readonly TemplateFault[],
): Container {
  const parts = faults.flatMap(({ fatalPart, advice }) => (fatalPart ? `${fatalPart} (${advice})` : []));
  if (container && parts.length === 0) return container;
  throw new SandboxFailure("TemplateUnsupported", `the ${driver} driver cannot honour ${parts.join(", ")}`);
}
