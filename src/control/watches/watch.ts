import { setImmediate } from "node:timers/promises";
import type { Message } from "@bufbuild/protobuf";
import { WatchEvent } from "../../../gen/berth/v1/watch_pb.js";
import {
  type ChangeFeed,
  expired,
  type Interest,
  isBookmarkDue,
  revisionBefore,
  WATCH_STRIDE,
} from "../../ledger/change-feed.js";
import { decodeRecord, isChangeOf } from "../../ledger/codec.js";
import type { Queries } from "../../ledger/queries.js";
import type { Table } from "../../ledger/table.js";
import type { Key } from "../../model/refs.js";
import { invalid } from "../../model/refusal.js";
import type { Head, Page, Reader } from "../../store/driver.js";
import { pageWithin } from "../../store/scan.js";

export interface WatchFilter<Row extends Message> extends Interest {
  readonly table: Table<Row>;
  /** The atespaces that the watcher may see, in order, if not all. */
  readonly only?: readonly string[];
}

export interface WatchMessage<Row extends Message> {
  readonly event: WatchEvent;
  readonly record?: Row;
  readonly bookmark?: string;
}

/** One page of the opening: the revision that it was read at, and its last key unless it is the last page. */
interface WatchPage {
  readonly revision: number;
  readonly through: Key | undefined;
}

/** One watch, from its opening to its end. */
export class Watch<Row extends Message> {
  #storeId = "";

  constructor(
    private readonly feed: ChangeFeed,
    private readonly queries: Queries,
    private readonly filter: WatchFilter<Row>,
    private readonly signal: AbortSignal,
  ) {}

  async *run(bookmark: string): AsyncGenerator<WatchMessage<Row>> {
    this.feed.join(this.signal);
    let marked = bookmark ? await this.#resume(bookmark) : yield* this.#open();
    yield { event: WatchEvent.SYNCED, bookmark: this.#bookmark(marked) };
    for await (const { revision, message } of this.#changes(marked, Infinity)) {
      if (!message && !isBookmarkDue(marked, revision)) continue;
      marked = revision;
      yield { event: WatchEvent.BOOKMARK, ...message, bookmark: this.#bookmark(revision) };
    }
  }

  /**
   * Sends the current state, and returns the revision that it stands at. No snapshot is held while the
   * watcher reads, so each page has a revision of its own, and is then brought up to the last page's.
   */
  async *#open(): AsyncGenerator<WatchMessage<Row>, number> {
    const pages: WatchPage[] = [];
    let through: Key | undefined;
    do {
      const [head, page] = await this.queries.read((driver) =>
        driver.snapshot(async (reader) => [await reader.head(), await this.#page(reader, through)] as const),
      );
      this.#storeId ||= head.storeId;
      const last = page.more ? page.rows.at(-1) : undefined;
      through = last && { scope: last.scope, name: last.name };
      pages.push({ revision: head.revision, through });
      for (const { body } of page.rows)
        yield { event: WatchEvent.PUT, record: decodeRecord(this.filter.table, body) };
      await setImmediate();
      this.signal.throwIfAborted();
    } while (through);

    const [first = 0, final = 0] = [pages[0]?.revision, pages.at(-1)?.revision];
    for await (const { revision, key, message } of this.#changes(first, final)) {
      if (!message || !key) continue;
      const readIn = pages.find((each) => !each.through || !isAfter(key, each.through));
      if (revision > (readIn?.revision ?? final)) yield message;
    }
    return final;
  }

  async #page(reader: Reader, after: Key | undefined): Promise<Page> {
    const { table, scope, name, only } = this.filter;
    if (name) return { rows: await reader.rows(table.name, [{ scope, name }]), more: false };
    return pageWithin(reader, table.name, { ...WATCH_STRIDE, scope: scope || undefined, after }, only);
  }

  async #resume(bookmark: string): Promise<number> {
    const [, storeId, digits] = /^([0-9a-f]{32})\.(\d{1,15})$/.exec(bookmark) ?? [];
    if (!storeId) throw invalid([{ field: "bookmark", description: "must be one that a watch has sent" }]);
    const cursor: Head = { storeId, revision: Number(digits) };
    const head = await this.queries.read((driver) => driver.head());
    if (head.storeId !== storeId || head.revision < cursor.revision) throw expired("is from another store");
    // Throws if the log no longer reaches back that far, before SYNCED can promise that it does.
    if (head.revision > cursor.revision) await this.feed.after(cursor.revision);
    this.#storeId = storeId;
    return cursor.revision;
  }

  /** The matching changes after one revision and up to another, and the end of each commit that has none. */
  async *#changes(
    after: number,
    through: number,
  ): AsyncGenerator<{ revision: number; key?: Key; message?: WatchMessage<Row> }> {
    const { table, scope, name, only } = this.filter;
    for (let cursor = after; cursor < through;) {
      // A set revision was read from the store, so the log reaches it already.
      if (through === Infinity) {
        const next = await this.feed.waitPast(
          { storeId: this.#storeId, revision: cursor },
          this.filter,
          this.signal,
        );
        cursor = next.revision;
        yield { revision: cursor };
        if (!next.more) continue;
      }
      for (const commit of await this.feed.after(cursor)) {
        if (cursor >= through) return;
        for (const change of commit.changes.slice(cursor - revisionBefore(commit))) {
          const { key } = change;
          cursor++;
          if (!isChangeOf(table, change) || (scope && key.scope !== scope) || (name && key.name !== name))
            continue;
          if (only && !only.includes(key.scope)) continue;
          const event = change.deleted ? WatchEvent.DELETED : WatchEvent.PUT;
          yield { revision: cursor, key, message: { event, record: change.record } };
        }
        yield { revision: cursor };
      }
      await setImmediate();
      this.signal.throwIfAborted();
    }
  }

  #bookmark(revision: number): string {
    return `${this.#storeId}.${revision}`;
  }
}

function isAfter(key: Key, other: Key): boolean {
  return key.scope === other.scope ? key.name > other.name : key.scope > other.scope;
}
