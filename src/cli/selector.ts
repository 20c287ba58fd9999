import { InvalidArgumentError, Option } from "commander";
import type { Labels } from "../domain/labels.js";

export type LabelTest = (labels: Labels) => boolean;

const PRESENCE = /^(!?)\s*([\w./-]+)$/;
const EQUALITY = /^([\w./-]+)\s*(!=|==?)\s*([\w.-]*)$/;
const MEMBERSHIP = /^([\w./-]+)\s+(in|notin)\s*\(([\w\s.,-]+)\)$/;
const COMMA_OUTSIDE_PARENTHESES = /,(?![^(]*\))/;

/** `-l`, in the syntax of Kubernetes' label selectors. Every term, and every repeat of the flag, must hold. */
export function selectorOption(): Option {
  return new Option(
    "-l, --selector <selector>",
    "only workers whose labels match: k=v, k!=v, k, !k, k in (a,b), k notin (a,b)",
  ).argParser((text, earlier: LabelTest | undefined): LabelTest => {
    const tests = text.split(COMMA_OUTSIDE_PARENTHESES).map((term) => parseTerm(term.trim()));
    if (earlier) tests.push(earlier);
    return (labels) => tests.every((test) => test(labels));
  });
}

function parseTerm(term: string): LabelTest {
  const [, not, present] = PRESENCE.exec(term) ?? [];
  if (present) return (labels) => Object.hasOwn(labels, present) === (not === "");

  const [, key, operator, list = ""] = EQUALITY.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  if (!key)
    throw new InvalidArgumentError("Write terms such as zone=a, zone!=a, gpu, !gpu or zone in (a,b).");
  const values = new Set<string | undefined>(list.split(",").map((value) => value.trim()));
  const wanted = operator !== "!=" && operator !== "notin";
  return (labels) => values.has(labels[key]) === wanted;
}
