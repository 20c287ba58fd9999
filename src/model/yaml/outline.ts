import type { State } from "js-yaml";
import { present } from "../refs.js";
import type { Path } from "./value.js";

/** Where a key or a value is written. The parts of a mapping are its keys and values in turn. */
interface Place {
  readonly line: number;
  parsed?: unknown;
  isKey?: boolean;
  parts?: Place[];
}

const COLON = /[ \t]*:/y;

/** Listens to the parser, and notes the line of every key and value. */
export class Outline {
  /** Its parts are the documents. */
  readonly #file: Place = { line: 1 };
  readonly #open: Place[] = [];

  readonly listener = (event: string, state: State): void => {
    if (event === "open")
      this.#open.push({ line: state.line + 1, parsed: null, isKey: false, parts: undefined });
    else this.#close(state);
  };

  lineOf(document: number, path: Path, spell: (key: string) => string): number {
    let { line, parts = [] } = this.#file;
    for (const step of [document, ...path]) {
      const index = typeof step === "number" ? step : indexOfKey(parts, step, spell);
      const found = parts[index];
      if (!found) break;
      line = found.line;
      parts = (found.isKey ? parts[index + 1] : found)?.parts ?? [];
    }
    return line;
  }

  #close({ input, position, result }: State): void {
    let place = present(this.#open.pop());
    // The parser first tries a value as the key of a mapping. If no colon follows, it closes the same value again.
    const first = place.parts?.[0];
    if (first && first.parsed === result) place = first;
    COLON.lastIndex = position;
    place.isKey = COLON.test(input);
    place.parsed = result;
    const parent = this.#open.at(-1) ?? this.#file;
    if (parent.parts) parent.parts.push(place);
    else parent.parts = [place];
  }
}

function indexOfKey(parts: readonly Place[], key: string, spell: (key: string) => string): number {
  const exact = parts.findIndex(({ isKey, parsed }) => isKey && String(parsed) === key);
  return exact >= 0
    ? exact
    : parts.findIndex(({ isKey, parsed }) => isKey && spell(String(parsed)) === spell(key));
}
