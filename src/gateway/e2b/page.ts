import { metadataOf, type Named } from "../../model/refs.js";
import { compareText } from "../../model/text.js";
import type { Paging } from "./requests.js";

const TIME_DIGITS = 15;

/** The answer to a call that lists. */
export class Page<Item> {
  constructor(
    readonly items: readonly Item[],
    readonly nextToken: string | undefined,
  ) {}
}

/**
 * E2B's lists are ordered by time, and Berth's by name. So each page goes through the whole list, and keeps
 * only the first few that come after its token.
 */
export async function pageByTime<Item extends Named>(
  batches: AsyncIterable<readonly Item[]>,
  timeMsOf: (item: Item) => number,
  { limit, nextToken, order = "desc" }: Paging & { readonly order?: "asc" | "desc" },
): Promise<Page<Item>> {
  const compare = (a: string, b: string): number => (order === "asc" ? 1 : -1) * compareText(a, b);
  let first: { key: string; item: Item }[] = [];
  for await (const batch of batches) {
    const later = batch
      .map((item) => ({
        item,
        key: `${String(timeMsOf(item)).padStart(TIME_DIGITS, "0")}-${metadataOf(item).name}`,
      }))
      .filter(({ key }) => nextToken === undefined || compare(key, nextToken) > 0);
    first = [...first, ...later].sort((a, b) => compare(a.key, b.key)).slice(0, limit + 1);
  }
  const items = first.slice(0, limit).map(({ item }) => item);
  return new Page(items, first.length > limit ? first[limit - 1]?.key : undefined);
}
