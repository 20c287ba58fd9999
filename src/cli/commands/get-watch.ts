import { toJson } from "@bufbuild/protobuf";
import type { BerthClient } from "../../client/client.js";
import { reasonOf } from "../../client/errors.js";
import type { WatchUpdate } from "../../client/watch.js";
import { narrows, passes } from "../filter.js";
import { follow } from "../follow.js";
import { actors } from "../kinds/actors.js";
import type { Kind, Resource } from "../kinds/kind.js";
import { atespaceOf, layoutOf, type Listing } from "../listing.js";
import { type DocumentFormat, isDocumentFormat, printStreamed } from "../output/document.js";
import { columnsOf, type Layout } from "../output/resources.js";
import { align } from "../output/table.js";
import type { Terminal } from "../terminal.js";

/** Fits every state and most reasons, so that later rows seldom have to widen a column. */
const COLUMN_CHARACTERS_MIN = 12;

type Update = Exclude<WatchUpdate<Resource>, { type: "reset" }>;
type Change = Exclude<Update, { type: "synced" }>;
type Printer = (update: Update) => void | Promise<void>;

/** `get --watch`: prints what there is, then each change, until nobody reads it any more. */
export async function printWatch(client: BerthClient, terminal: Terminal, listing: Listing): Promise<void> {
  const { kind, names } = listing;
  const layout = layoutOf(listing);
  const print = isDocumentFormat(layout.format)
    ? documentPrinter(terminal, kind, layout.format)
    : tablePrinter(terminal, kind, layout);
  const wanted = filterOf(client, listing);
  for await (const update of follow(client, terminal, kind, {
    atespace: atespaceOf(listing),
    name: names.length === 1 ? names[0] : undefined,
    signal: terminal.streams.readerLeft,
  })) {
    // Carrying on would hide the deletions in the gap from a script that reads this.
    if (update.type === "reset")
      throw new Error("the watch cannot resume where it was cut, so changes may be missing. Run it again.");
    if (update.type === "synced" || (await wanted(update))) await print(update);
  }
}

/** Selects the changes to print. That includes the change with which an object stops matching the filter. */
function filterOf(
  client: BerthClient,
  { kind, names, flags }: Listing,
): (change: Change) => Promise<boolean> {
  const matched = new Map<string | undefined, boolean>();
  const classes = new Map<string, string | undefined>();

  async function matches(object: Resource, opening: boolean): Promise<boolean> {
    // Over a long watch, a template's name may be used again for another class.
    if (!opening) classes.clear();
    try {
      return await passes(client, kind, flags, object, classes);
    } catch (error) {
      // The actor has moved on since this change, and its template has been deleted.
      if (reasonOf(error) === "NOT_FOUND") return false;
      throw error;
    }
  }

  return async ({ type, object, bookmark }) => {
    const { name = "", uid } = object.metadata ?? {};
    if (names.length > 0 && !names.includes(name)) return false;
    if (!narrows(flags)) return true;
    const before = matched.get(uid);
    if (type === "deleted") return matched.delete(uid) && before === true;
    // An actor's class never changes.
    if (kind === actors && !flags.state && !flags.selector && before !== undefined) return before;
    const now = await matches(object, bookmark === "");
    matched.set(uid, now);
    return now || before === true;
  };
}

/** Prints the API's own watch responses. */
function documentPrinter(terminal: Terminal, kind: Kind, format: DocumentFormat): Printer {
  return (update) =>
    printStreamed(terminal, format, {
      event: `WATCH_EVENT_${update.type.toUpperCase()}`,
      ...(update.type !== "synced" && { [kind.name]: toJson(kind.schema, update.object) }),
      ...(update.bookmark && { bookmark: update.bookmark }),
    });
}

/** Prints nothing until all existing objects have arrived, so that their columns line up. */
function tablePrinter(terminal: Terminal, kind: Kind, layout: Layout): Printer {
  const columns = columnsOf(kind, layout);
  const widths = [0, ...columns].map(() => COLUMN_CHARACTERS_MIN);
  const rows = [["EVENT", ...columns.map(({ title }) => title)]];
  let synced = false;
  return (update) => {
    if (update.type === "synced") synced = true;
    else rows.push([update.type.toUpperCase(), ...columns.map((column) => column.cell(update.object))]);
    if (synced) terminal.print(align(rows.splice(0), widths));
  };
}
