import type { State } from "js-yaml";
import { Null, YamlFault } from "./value.js";

/** Room for tens of thousands of objects. */
export const FILE_MEBIBYTES_MAX = 16;
/** Keys, values, lists and mappings. This many are quick to parse, and can be checked in a 256 MB heap. */
export const VALUES_MAX = 250_000;
/** The parser joins text piece by piece, and each line or escape costs it about 60 bytes. */
const LINES_AND_ESCAPES_MAX = 1_000_000;
/** Twice the depth of the deepest template, and far from the end of the stack. */
export const DEPTH_MAX = 32;
/** Aliases repeat text for free, but whatever checks or sends it pays for each copy. */
const EXPANDED_CHARACTERS_MAX = 32_000_000;

const TOO_DEEP = `lists and mappings are nested more than ${DEPTH_MAX} deep`;
export const TOO_MANY = `the file has more than ${VALUES_MAX} keys and values, counting all that its aliases repeat`;

export function checkSize(text: string): void {
  if (text.length > FILE_MEBIBYTES_MAX * 2 ** 20)
    throw new YamlFault(1, `the file is larger than ${FILE_MEBIBYTES_MAX} MiB`);
  const piece = /\n|\\.|''/gs;
  for (let count = 1; piece.test(text); count++) {
    if (count > LINES_AND_ESCAPES_MAX)
      throw new YamlFault(1, `the file has more than ${LINES_AND_ESCAPES_MAX} lines and escapes`);
  }
}

/** Makes a listener that stops the parser as soon as it has read too much, or gone too deep. */
export function countingListener(): (event: string, state: State) => void {
  let [depth, values] = [0, 0];
  let justClosed: unknown;
  return (event, { line, result }) => {
    if (event === "open") {
      // The parser may open a value twice, first to try it as a key. `checkExpanded` finds the exact depth.
      if (++depth > 2 * DEPTH_MAX) throw new YamlFault(line + 1, TOO_DEEP);
      justClosed = undefined;
    } else {
      depth--;
      if (result !== justClosed && ++values > VALUES_MAX) throw new YamlFault(line + 1, TOO_MANY);
      justClosed = result;
    }
  };
}

/** The parser shares what an alias names. This counts each use of it, and stops at the first limit. */
export function checkExpanded(documents: readonly unknown[]): void {
  let [values, characters] = [0, 0];
  function visit(value: unknown, depth: number): void {
    if (++values > VALUES_MAX) throw new YamlFault(1, TOO_MANY);
    if (typeof value === "string" && (characters += value.length) > EXPANDED_CHARACTERS_MAX)
      throw new YamlFault(1, `the file's aliases make it more than ${EXPANDED_CHARACTERS_MAX} characters`);
    if (typeof value !== "object" || value === null || value instanceof Null) return;
    if (depth > DEPTH_MAX) throw new YamlFault(1, TOO_DEEP);
    if (Array.isArray(value)) for (const item of value) visit(item, depth + 1);
    else
      for (const key of Object.keys(value)) {
        visit(key, depth + 1);
        visit(Reflect.get(value, key), depth + 1);
      }
  }
  for (const document of documents) visit(document, 1);
}
