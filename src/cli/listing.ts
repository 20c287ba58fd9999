import { DEFAULT_ATESPACE } from "../model/names.js";
import { checkFilter, type Filter, findPages, narrows, passes } from "./filter.js";
import type { CommonFlags } from "./flags.js";
import { actors } from "./kinds/actors.js";
import { type Kind, refsOf, type Resource } from "./kinds/kind.js";
import { workers } from "./kinds/workers.js";
import type { Layout } from "./output/resources.js";
import type { Session } from "./session.js";
import { UsageError } from "./usage.js";

export interface ListingFlags extends CommonFlags, Filter {
  readonly allAtespaces?: true;
  readonly watch?: true;
}

/** The objects that `get` or `top` was asked for. */
export interface Listing {
  readonly kind: Kind;
  readonly names: readonly string[];
  readonly flags: ListingFlags;
}

export function checkListing({ kind, names, flags }: Listing): void {
  checkFilter(kind, flags);
  if (flags.watch && kind !== workers && kind !== actors)
    throw new UsageError("only workers and actors can be watched: leave out --watch.");
  if (flags.watch && names.includes("")) throw new UsageError("a name is empty: give one.");
  if (flags.allAtespaces && kind.scoped && names.length > 0) {
    throw new UsageError("a name is looked up in one atespace: use -a ATESPACE in place of -A.");
  }
}

export function layoutOf({ kind, names, flags }: Listing): Layout {
  const narrowed = narrows(flags);
  const where =
    kind.scoped && !flags.allAtespaces ? ` in atespace ${flags.atespace ?? DEFAULT_ATESPACE}` : "";
  return {
    format: flags.output ?? "table",
    single: names.length === 1 && !narrowed,
    withAtespace: kind.scoped && flags.allAtespaces,
    whenEmpty: `No ${kind.plural}${where}${narrowed ? " match" : ""}.`,
  };
}

export async function* pagesOf({ client, attempt }: Session, listing: Listing): AsyncGenerator<Resource[]> {
  const { kind, names, flags } = listing;
  const atespace = atespaceOf(listing);
  if (names.length === 0)
    yield* narrows(flags) ? findPages(client, kind, atespace, flags) : kind.list(client, atespace);
  const classes = new Map<string, string | undefined>();
  for (const ref of refsOf(kind, names, flags.atespace)) {
    const object = await attempt(() => kind.get(client, ref));
    if (object && (await passes(client, kind, flags, object, classes))) yield [object];
  }
}

/** Empty means all. */
export function atespaceOf({ flags }: Listing): string {
  return flags.allAtespaces ? "" : (flags.atespace ?? DEFAULT_ATESPACE);
}
