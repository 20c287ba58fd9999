import type { CallOptions } from "@connectrpc/connect";

/**
 * Yields every page of a list, fetching each as it is needed.
 *
 * ```ts
 * for await (const page of listPages(berth.control.listActors, { atespace: "default" })) use(page.actors);
 * ```
 */
export async function* listPages<
  Request extends { options?: { pageSize?: number; pageToken?: string } },
  Page extends { nextPageToken: string },
>(
  list: (request: Request, options?: CallOptions) => Promise<Page>,
  request: NoInfer<Request>,
  options?: CallOptions,
): AsyncGenerator<Page, void> {
  let pageToken = request.options?.pageToken ?? "";
  do {
    const page = await list(
      { ...request, options: { pageSize: request.options?.pageSize, pageToken } },
      options,
    );
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
}
