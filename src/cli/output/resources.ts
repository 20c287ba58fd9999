import type { Format } from "../flags.js";
import type { Kind, Resource } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import { ageText } from "./cells.js";
import { isDocumentFormat, printDocument, printListDocument } from "./document.js";
import { align, type Column } from "./table.js";

export interface Layout {
  readonly format: Format;
  /** The command named one object, so a document is that object and not a list. */
  readonly single: boolean;
  readonly withAtespace?: boolean;
  /** In place of the kind's own columns and the age. */
  readonly columns?: readonly Column<Resource>[];
  /** What to say in place of an empty table. */
  readonly whenEmpty?: string;
}

const ATESPACE: Column<Resource> = { title: "ATESPACE", cell: ({ metadata }) => metadata?.atespace ?? "" };
const NAME: Column<Resource> = { title: "NAME", cell: ({ metadata }) => metadata?.name ?? "" };
const AGE: Column<Resource> = { title: "AGE", cell: ({ metadata }) => ageText(metadata?.createTime) };

export async function printResources(
  terminal: Terminal,
  kind: Kind,
  pages: AsyncIterable<readonly Resource[]> | Iterable<readonly Resource[]>,
  layout: Layout,
): Promise<void> {
  const { format } = layout;
  if (isDocumentFormat(format)) {
    if (!layout.single) return printListDocument(terminal, format, kind, pages);
    for await (const [object] of pages)
      if (object) await printDocument(terminal, format, kind.schema, object);
    return;
  }

  const columns = columnsOf(kind, layout);
  const rows = [columns.map(({ title }) => title)];
  for await (const page of pages) {
    for (const object of page) rows.push(columns.map((column) => column.cell(object)));
  }
  if (rows.length > 1) terminal.print(align(rows));
  else if (layout.whenEmpty && !terminal.failed) terminal.note(layout.whenEmpty);
}

export function columnsOf(kind: Kind, { format, withAtespace, columns }: Layout): Column<Resource>[] {
  const all = [...(withAtespace ? [ATESPACE] : []), NAME, ...(columns ?? [...kind.columns, AGE])];
  return [...all.filter(({ wide }) => !wide), ...all.filter(({ wide }) => wide && format === "wide")];
}
