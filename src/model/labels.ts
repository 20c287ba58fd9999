export type Labels = Readonly<Record<string, string>>;

export function sameLabels(a: Labels, b: Labels): boolean {
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => a[key] === b[key]);
}

export type LabelTest = (labels: Labels) => boolean;

const PRESENCE = /^(!?)\s*([\w./-]+)$/;
const EQUALITY = /^([\w./-]+)\s*(!=|==?)\s*([\w.-]*)$/;
const MEMBERSHIP = /^([\w./-]+)\s+(in|notin)\s*\(([\w\s.,-]+)\)$/;
const COMMA_OUTSIDE_PARENTHESES = /,(?![^(]*\))/;
/** Each is tried on every worker. */
const SELECTOR_TERMS_MAX = 16;
export const SELECTOR_SYNTAX = `at most ${SELECTOR_TERMS_MAX} terms such as zone=a, zone!=a, gpu, !gpu or zone in (a,b), with commas between`;

/** Reads a label selector as Kubernetes writes them, of which every term must hold. Undefined if it is none. */
export function parseSelector(text: string): LabelTest | undefined {
  const tests = text.split(COMMA_OUTSIDE_PARENTHESES).map((term) => parseTerm(term.trim()));
  if (tests.length > SELECTOR_TERMS_MAX || !tests.every((test) => test !== undefined)) return undefined;
  return (labels) => tests.every((test) => test(labels));
}

function parseTerm(term: string): LabelTest | undefined {
  const [, not, present] = PRESENCE.exec(term) ?? [];
  if (present) return (labels) => Object.hasOwn(labels, present) === (not === "");

  const [, key, operator, list = ""] = EQUALITY.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  if (!key) return undefined;
  const values = new Set<string | undefined>(list.split(",").map((value) => value.trim()));
  const wanted = operator !== "!=" && operator !== "notin";
  return (labels) => values.has(labels[key]) === wanted;
}

export function bytesOfEntries(entries: Labels): number {
  return new TextEncoder().encode(Object.entries(entries).flat().join("")).length;
}
