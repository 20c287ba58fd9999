/**
 * Works on several items at a time, and begins no more once `work` has given false or thrown. It ends only when no work
 * is under way, so that every change that was made is also reported.
 */
export async function eachAtOnce<Item>(
  items: readonly Item[],
  atOnce: number,
  work: (item: Item) => Promise<boolean>,
): Promise<void> {
  const remaining = items.values();
  let stopped = false;
  const errors: unknown[] = [];
  async function takeItems(): Promise<void> {
    for (const item of remaining) {
      if (stopped) return;
      try {
        if (!(await work(item))) stopped = true;
      } catch (error) {
        errors.push(error);
        stopped = true;
      }
    }
  }
  await Promise.all(Array.from({ length: atOnce }, takeItems));
  if (errors.length > 0) throw errors[0];
}
