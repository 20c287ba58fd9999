import { type DescMessage, type JsonValue, type Message, toJson } from "@bufbuild/protobuf";
import type { Kind, Resource } from "../kinds/kind.js";
import { CONTROL_CHARACTERS, type Terminal } from "../terminal.js";

export type DocumentFormat = "json" | "yaml";

/** YAML allows these characters only inside quotes. */
const NEEDS_QUOTES = /[\uFEFF\uFFFE\uFFFF]/;

export function isDocumentFormat(format: string | undefined): format is DocumentFormat {
  return format === "json" || format === "yaml";
}

/** Prints a message in its protobuf JSON form. */
export async function printDocument(
  terminal: Terminal,
  format: DocumentFormat,
  schema: DescMessage,
  message: Message,
): Promise<void> {
  terminal.print(await linesOf(format, toJson(schema, message)));
}

/** Prints one of a series: a line of JSON, or a YAML document. */
export async function printStreamed(
  terminal: Terminal,
  format: DocumentFormat,
  value: JsonValue,
): Promise<void> {
  terminal.print(format === "json" ? JSON.stringify(value) : ["---", ...(await linesOf(format, value))]);
}

/** Prints one List response as its pages arrive, since millions of actors would not fit in one string. */
export async function printListDocument(
  terminal: Terminal,
  format: DocumentFormat,
  kind: Kind,
  pages: AsyncIterable<readonly Resource[]> | Iterable<readonly Resource[]>,
): Promise<void> {
  // Each page is rendered as a whole list, and its opening and closing lines are printed only once.
  const [opening, closing] = format === "json" ? [2, 2] : [1, 0];
  let held: string[] | undefined;
  for await (const page of pages) {
    if (page.length === 0) continue;
    const lines = await linesOf(format, {
      [kind.listKey]: page.map((object) => toJson(kind.schema, object)),
    });
    if (held) terminal.print(format === "json" ? `${held[0] ?? ""},` : held);
    terminal.print(lines.slice(held ? opening : 0, -closing - 1));
    held = lines.slice(-closing - 1);
  }
  terminal.print(held ?? (await linesOf(format, { [kind.listKey]: [] })));
}

/** Text with control characters is double-quoted, because the terminal's escapes are then valid JSON and YAML. */
async function linesOf(format: DocumentFormat, value: JsonValue): Promise<string[]> {
  if (format === "json") return JSON.stringify(value, null, 2).split("\n");
  const { Document, visit } = await import("yaml");
  // Older parsers read an unquoted `yes` or `1_000` as something other than text.
  const document = new Document(value, { compat: "yaml-1.1" });
  visit(document, {
    Scalar(_, scalar) {
      const text = String(scalar.value);
      if (text.search(CONTROL_CHARACTERS) >= 0 || NEEDS_QUOTES.test(text)) scalar.type = "QUOTE_DOUBLE";
    },
  });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }).split("\n").slice(0, -1);
}
