import { onTestFinished } from "vitest";
import { createBerthClient, WatchEvent } from "../../src/index.js";

type Request = { atespace?: string; name?: string; bookmark?: string };

/** A watch on a connection of its own. It reads only when asked to, so an idle one stalls the server's side. */
export class Watcher {
  /** Every message read so far. `line` is, for example, `PUT w1 v2`. */
  readonly seen: ReturnType<typeof describe>[] = [];
  readonly #client;
  readonly #messages;

  constructor(server: string, kind: "watchWorkers" | "watchActors", request: Request = {}) {
    this.#client = createBerthClient({ server });
    this.#messages = this.#client.watch[kind](request)[Symbol.asyncIterator]();
    onTestFinished(() => this.close());
  }

  get bookmark() {
    return this.seen.at(-1)!.bookmark;
  }

  async next() {
    const { done, value } = await this.#messages.next();
    if (done) throw new Error("the watch ended with no error");
    this.seen.push(describe(value));
    return this.seen.at(-1)!;
  }

  /** Reads through the first line that starts so, and returns the lines that it read. */
  async through(start: string) {
    const lines: string[] = [];
    while (!lines.at(-1)?.startsWith(start)) lines.push((await this.next()).line);
    return lines;
  }

  close() {
    this.#client.close();
  }
}

/** Labels that make a worker some 8 KB, so that a few of them fill a page, or a stream's buffers. */
export function bulkyLabels(mark = "a") {
  return Object.fromEntries(
    Array.from({ length: 64 }, (_, n) => [`${n}`.padEnd(63, "k"), mark.padEnd(63, "v")]),
  );
}

function describe({ event: code, worker, actor, bookmark }) {
  const record = worker ?? actor;
  const { atespace, name, version } = record?.metadata ?? {};
  const event = WatchEvent[code];
  const line = record ? `${event} ${atespace && `${atespace}/`}${name} v${version}` : event;
  return { event, name, version: Number(version), record, bookmark, line };
}
