/** Node runs file calls on four threads, and a few more calls than that keep them all busy. */
const CALLS_AT_ONCE = 8;

/**
 * Works on several items at a time. It rejects only once no work is under way, so the caller can clean up.
 * p-limit would hold promises for every item at once, and a workload's directory can have millions of files.
 */
export async function forEachAtOnce<Item>(
  items: readonly Item[],
  work: (item: Item) => Promise<unknown>,
): Promise<void> {
  const remaining = items.values();
  const failures: unknown[] = [];
  const takeItems = async (): Promise<void> => {
    for (const item of remaining) {
      if (failures.length > 0) return;
      await work(item).catch((error: unknown) => failures.push(error));
    }
  };
  await Promise.all(items.slice(0, CALLS_AT_ONCE).map(takeItems));
  if (failures.length > 0) throw failures[0];
}
