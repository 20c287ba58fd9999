import { InvalidArgumentError, Option } from "commander";
import type { Taint } from "../../gen/ateapi/worker_pb.js";
import { isLabelKey, isLabelValue } from "../model/names.js";
import { describeTaint } from "../model/taints.js";
import { orNone } from "./output/cells.js";
import { REPEATABLE } from "./usage.js";

// How taints and tolerations are written on a command line, and in what is printed.

export interface TaintTerm {
  readonly key: string;
  /** Absent if there was no `=`. */
  readonly value?: string;
}

export interface TolerationTerm extends TaintTerm {
  readonly operator: string;
}

const EVERY_TAINT = "*";

/** `KEY[=VALUE][:NoSchedule]`. */
export function parseTaint(text: string): TaintTerm {
  const [, key = "", value, effect] = /^([^=:]*)(?:=([^:]*))?(?::(.*))?$/s.exec(text) ?? [];
  if (!isLabelKey(key))
    throw new InvalidArgumentError("Write KEY or KEY=VALUE, with a key such as gpu or example.com/gpu.");
  if (!isLabelValue(value ?? ""))
    throw new InvalidArgumentError("A value is at most 63 letters and digits, with - _ . between them.");
  if (effect !== undefined && effect !== "NoSchedule")
    throw new InvalidArgumentError("The only effect is NoSchedule, which may be left out.");
  return { key, value };
}

/** Refuses a repeated key: a worker has one taint for each key, so the second term would silently undo the first. */
export function withTerm<Term extends TaintTerm>(terms: readonly Term[], term: Term): Term[] {
  if (terms.some(({ key }) => key === term.key))
    throw new InvalidArgumentError(`Give ${term.key} only once.`);
  return [...terms, term];
}

export function taintOption(): Option {
  return new Option(
    "--taint <key[=value]>",
    `A taint, which keeps off the actors whose template does not tolerate it. ${REPEATABLE}`,
  ).argParser((text, earlier: TaintTerm[] | undefined) =>
    text
      .split(",")
      .map(parseTaint)
      .reduce(withTerm, earlier ?? []),
  );
}

export function tolerationOption(description = "A taint that its actors tolerate."): Option {
  return new Option(
    "--toleration <key[=value]>",
    `${description} A key alone matches any value, and '${EVERY_TAINT}' every taint. ${REPEATABLE}`,
  ).argParser((text, earlier: TolerationTerm[] | undefined) => [
    ...(earlier ?? []),
    ...text.split(",").map(parseToleration),
  ]);
}

export function taintsText(taints: readonly Taint[]): string {
  return orNone(taints.map(describeTaint).join(","));
}

export function tolerationsText(tolerations: readonly TolerationTerm[]): string {
  const terms = tolerations.map(({ key, operator, value = "" }) =>
    operator === "Exists" ? key || EVERY_TAINT : `${key}=${value}`,
  );
  return orNone(terms.join(","));
}

function parseToleration(text: string): TolerationTerm {
  const term = text === EVERY_TAINT ? { key: "" } : parseTaint(text);
  return { ...term, operator: term.value === undefined ? "Exists" : "Equal" };
}
