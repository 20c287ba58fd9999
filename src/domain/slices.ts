// Work that can be large, such as a lost worker's actors or a queue that is served, is done a slice in each
// turn of the writer. Every slice leaves the invariants true.

/** A few tens of milliseconds of work, with its commit. */
export const SLICE_MAX = 128;

/** The first items that pass the test. The job is finished when a slice comes out short. */
export function sliceOf<Item>(
  items: Iterable<Item>,
  test: (item: Item) => boolean = () => true,
  length = SLICE_MAX,
): Item[] {
  const slice: Item[] = [];
  for (const item of items) if (test(item) && slice.push(item) === length) break;
  return slice;
}

export function isLast(slice: readonly unknown[]): boolean {
  return slice.length < SLICE_MAX;
}
