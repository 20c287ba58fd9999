import type { State } from "js-yaml";
import { DEPTH_MAX, TOO_DEEP, TOO_MANY, VALUES_MAX } from "./limits.js";
import { type Path, YamlFault } from "./value.js";

/** Where a key or a value is written. The parts of a mapping are its keys and values in turn. */
interface Place {
  readonly line: number;
  parsed?: unknown;
  isKey?: boolean;
  parts?: Place[];
}

const COLON = /[ \t]*:/y;

/** Listens to the parser. It notes the line of every part, and stops the parser as soon as there are too many. */
export class Outline {
  /** One for each document. */
  readonly roots: Place[] = [];
  readonly #open: Place[] = [];
  #count = 0;

  open({ line }: State): void {
    // Below the deepest list there is a value, which the parser may open twice.
    if (this.#open.length > DEPTH_MAX + 2) throw new YamlFault(line + 1, TOO_DEEP);
    this.#open.push({ line: line + 1, parsed: undefined, isKey: false, parts: undefined });
  }

  close({ input, position, result }: State): void {
    let place = this.#open.pop();
    if (!place) return;
    // The parser first tries a value as the key of a mapping. If no colon follows, it closes the same value again.
    const first = place.parts?.[0];
    if (first && first.parsed === result) place = first;
    else if (++this.#count > VALUES_MAX) throw new YamlFault(place.line, TOO_MANY);
    COLON.lastIndex = position;
    place.isKey = COLON.test(input);
    place.parsed = result;
    const parent = this.#open.at(-1);
    if (!parent) this.roots.push(place);
    else if (parent.parts) parent.parts.push(place);
    else parent.parts = [place];
  }
}

export function lineOf(root: Place, path: Path, spell: (key: string) => string): number {
  let [line, parts] = [root.line, root.parts ?? []];
  for (const step of path) {
    const index = typeof step === "number" ? step : indexOfKey(parts, step, spell);
    const found = parts[index];
    if (!found) break;
    line = found.line;
    parts = (found.isKey ? parts[index + 1] : found)?.parts ?? [];
  }
  return line;
}

function indexOfKey(parts: readonly Place[], key: string, spell: (key: string) => string): number {
  const exact = parts.findIndex(({ isKey, parsed }) => isKey && String(parsed) === key);
  return exact >= 0
    ? exact
    : parts.findIndex(({ isKey, parsed }) => isKey && spell(String(parsed)) === spell(key));
}
