import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  visit,
} from "yaml";

/** Keys and list indexes, from a document's root down. */
export type Path = readonly (string | number)[];

export interface Fault {
  readonly line: number;
  readonly message: string;
}

/** A document as plain data: Maps, arrays, strings and null. */
export interface ParsedDocument {
  readonly value: unknown;
  /** The line of a path, in either spelling of its keys, or of as much of it as the document has. */
  lineOf(path: Path): number;
}

/** Aliases of aliases grow exponentially. This lets thousands of objects share one anchor, and stops that. */
const ALIAS_EXPANSIONS_MAX = 10_000;

/** Common mistakes in pasted text, with advice that is clearer than the parser's own error. */
const PASTED: readonly [RegExp, string][] = [
  [/^\s*```/, "remove the Markdown fence"],
  [/^\s*\/[/*]/, "a comment starts with #"],
  [/\u00a0/, "replace the no-break space on this line with a plain one"],
];

/** Parses YAML or JSON, leaving out empty documents, and those that add to `faults`. */
export function parseDocuments(manifest: string, faults: Fault[]): ParsedDocument[] {
  const text = separateJsonValues(manifest);
  const lineCounter = new LineCounter();
  const lineAt = (offset: number) => lineCounter.linePos(offset).line;
  const options = { lineCounter, merge: true, prettyErrors: false };
  return parseAllDocuments(text, options).flatMap((document) => {
    const lineOf = (path: Path) => lineAt(offsetOf(document, path));
    // Only the first, since the rest tend to follow from it.
    const [error] = [...document.errors, ...document.warnings];
    if (error) {
      const line = lineAt(error.pos[0]);
      const source = text.slice(lineCounter.lineStarts[line - 1], lineCounter.lineStarts[line]);
      faults.push({ line, message: PASTED.find(([mark]) => mark.test(source))?.[1] ?? error.message });
      return [];
    }
    keepScalarsAsWritten(document);
    try {
      const value: unknown = document.toJS({ mapAsMap: true, maxAliasCount: ALIAS_EXPANSIONS_MAX });
      return value === null ? [] : [{ value, lineOf }];
    } catch (error) {
      faults.push({ line: lineOf([]), message: (error as Error).message });
      return [];
    }
  });
}

/** Splits JSON objects that follow each other, as `jq` prints them, into YAML documents. It adds no line. */
function separateJsonValues(text: string): string {
  return text.trimStart().startsWith("{") ? text.replace(/(\}\s*\n)\{/g, "$1--- {") : text;
}

/** The schema decides what is a number, not the YAML: a label `1.10` must not become `1.1`. */
function keepScalarsAsWritten(document: Document): void {
  visit(document, {
    Scalar(position, scalar) {
      const isListItem = typeof position === "number";
      const staysNull = scalar.value === null && !isListItem && position !== "key";
      // A symbol is the merge key, `<<`.
      if (!staysNull && typeof scalar.value !== "symbol") scalar.value = scalar.source ?? scalar.value;
    },
  });
}

function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    let marker: unknown;
    if (isSeq(node)) {
      marker = node = node.items[Number(step)];
    } else if (isMap(node)) {
      const pair =
        node.items.find(({ key }) => isScalar(key) && key.value === step) ??
        node.items.find(({ key }) => isScalar(key) && camelCase(key.value) === camelCase(step));
      [marker, node] = [pair?.key, pair?.value];
    }
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

export function camelCase(key: unknown): string {
  return String(key).replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

export function isMapping(value: unknown): value is Map<unknown, unknown> {
  return value instanceof Map;
}

/** What a mapping has for a key, in either spelling. Undefined for a null, and for what is no mapping. */
export function valueAt(mapping: unknown, key: string): unknown {
  if (!isMapping(mapping)) return undefined;
  return [...mapping].find(([written]) => camelCase(written) === key)?.[1] ?? undefined;
}
