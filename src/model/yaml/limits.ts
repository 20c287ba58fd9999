import { Null, YamlFault } from "./value.js";

/** Room for tens of thousands of objects. */
export const FILE_MEBIBYTES_MAX = 16;
/** Keys, values, lists and mappings. This many are parsed in under half a second, and checked in a 256 MB heap. */
export const VALUES_MAX = 400_000;
/** The parser joins text piece by piece, and each line or escape costs it about 60 bytes. */
const LINES_AND_ESCAPES_MAX = 1_000_000;
/** Twice the depth of the deepest template, and far from the end of the stack. */
export const DEPTH_MAX = 32;
/** Aliases repeat text for free, but whatever checks or sends it pays for each copy. */
const EXPANDED_CHARACTERS_MAX = 32_000_000;

export const TOO_DEEP = `lists and mappings are nested more than ${DEPTH_MAX} deep`;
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

/** The parser shares what an alias names. This counts each use of it, and stops at the first limit. */
export function checkExpanded(
  value: unknown,
  depth: number,
  used: { values: number; characters: number },
  line: number,
): void {
  if (++used.values > VALUES_MAX) throw new YamlFault(line, TOO_MANY);
  if (typeof value === "string" && (used.characters += value.length) > EXPANDED_CHARACTERS_MAX)
    throw new YamlFault(line, `the file's aliases make it more than ${EXPANDED_CHARACTERS_MAX} characters`);
  if (typeof value !== "object" || value === null || value instanceof Null) return;
  if (depth > DEPTH_MAX) throw new YamlFault(line, TOO_DEEP);
  const parts: unknown[] = Array.isArray(value) ? value : Object.entries(value).flat();
  for (const part of parts) checkExpanded(part, depth + 1, used, line);
}
