/** As `Promise.all`, but it rejects only once all have settled, so that no clean-up races with work under way. */
export async function settleAll(work: readonly Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}
