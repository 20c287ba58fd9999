/** Keys and list indexes, from a document's root down. */
export type Path = readonly (string | number)[];

export class YamlFault extends Error {
  constructor(
    readonly line: number,
    message: string,
  ) {
    super(message);
  }
}

/** An unquoted `null` or `~`, or nothing at all. Only the caller knows whether that is text or an absent value. */
export class Null {
  /** Without a tag of its own, the parser would turn a key `null` into "[object Object]". */
  readonly [Symbol.toStringTag] = "Null";

  constructor(readonly text: string) {}

  toString(): string {
    return this.text;
  }
}

/** Numbers, times and booleans stay text, so that a label `1.10` does not become `1.1`. */
export type YamlValue = string | Null | YamlValue[] | Map<string, YamlValue>;

export interface YamlDocument {
  readonly value: YamlValue;
  /** The line of a path, or of as much of it as the document has. Keys are compared in the form that `spell` gives. */
  lineOf(path: Path, spell?: (key: string) => string): number;
}
