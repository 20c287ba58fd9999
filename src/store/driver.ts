import type { DescMessage } from "@bufbuild/protobuf";
import type { Key } from "../model/refs.js";

// A driver only moves rows. It knows nothing of what they mean, so every rule is the same on every store.

/** What a store must know of a table: its name, and the fields that its rows may have. */
export interface TableFormat {
  readonly name: string;
  readonly schema: DescMessage;
}

export interface StoredRow extends Key {
  readonly body: Uint8Array;
}

/** A position in the change log. The id tells one store's revisions from another's. */
export interface Head {
  readonly storeId: string;
  readonly revision: number;
}

export interface StoredHead extends Head {
  /** The encoded clock. It moves every second, so it is kept here and out of the change log. */
  readonly clock: Uint8Array;
}

export interface LogEntry {
  /** The revision of the last change in the commit. */
  readonly revision: number;
  readonly body: Uint8Array;
}

export interface Bounds {
  readonly rowsMax: number;
  /** The first row is returned whatever its size. */
  readonly bytesMax: number;
}

export interface Range extends Bounds {
  /** Only rows of this scope. */
  readonly scope?: string;
  readonly after?: Key;
}

export interface Page {
  /** In byte order of (scope, name). */
  readonly rows: readonly StoredRow[];
  readonly more: boolean;
}

export interface Reader {
  head(): Promise<StoredHead>;
  /** The rows that exist, in any order. */
  rows(table: string, keys: readonly Key[]): Promise<StoredRow[]>;
  page(table: string, range: Range): Promise<Page>;
  /** The entries after a revision, oldest first. */
  log(after: number, bounds: Bounds): Promise<LogEntry[]>;
}

export interface RowWrite extends StoredRow {
  readonly table: string;
  readonly deleted: boolean;
}

export interface Batch {
  /** At most one for each key. */
  readonly rows: readonly RowWrite[];
  /** Absent if only the clock has moved. */
  readonly entry: LogEntry | undefined;
  readonly head: StoredHead;
  /** Entries up to this revision are to be dropped from the log. */
  readonly trimThrough?: number;
}

/** The store's one write lock, held. */
export interface Lock extends Reader {
  /** Writes rows that the commit is to include, with no entry in the log. For a restore. */
  write(rows: readonly RowWrite[]): Promise<void>;
  /** Resolves once the batch is on disk. If it rejects, the batch may or may not have landed. */
  commit(batch: Batch): Promise<void>;
  /** Ends the transaction, committed or not. Never rejects. */
  release(): Promise<void>;
}

export interface LockOptions {
  /** The holder, which is then a restore, may keep the lock as long as it needs. */
  readonly lengthy?: boolean;
  /** Reads that are to be made under the lock. A distant store sends them along with its request for it. Others need not call this. */
  readonly alongside?: (reader: Reader) => Promise<void>;
}

export interface StoreDriver extends Reader {
  /** Says which store this is, and holds no secret. */
  readonly name: string;
  /** How often an idle server should look for other servers' commits. */
  readonly followIntervalMs: number;
  lock(options?: LockOptions): Promise<Lock>;
  /** Runs reads that all see the same commit, without holding up writers. */
  snapshot<T>(read: (reader: Reader) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}
