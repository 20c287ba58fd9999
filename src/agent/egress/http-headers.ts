import type { IncomingMessage } from "node:http";

/** These describe one connection, and the proxy has two. Node's server answers an `Expect` itself. */
const HOP_BY_HOP = /^(connection|keep-alive|proxy-connection|upgrade|http2-settings|te|expect)$/i;

export type Header = readonly [name: string, value: string];

/** A message's headers as they were written, less those that are not passed on and those named in `dropped`. */
export function headersToForward({ rawHeaders }: IncomingMessage, dropped: readonly string[] = []): Header[] {
  const isDropped = (name: string): boolean =>
    HOP_BY_HOP.test(name) || dropped.some((each) => each.toLowerCase() === name.toLowerCase());
  return rawHeaders.flatMap((name, index): Header[] =>
    index % 2 === 0 && !isDropped(name) ? [[name, rawHeaders[index + 1] ?? ""]] : [],
  );
}
