import pLimit from "p-limit";
import { rowId } from "../../src/ledger/codec.js";
import type { Key } from "../../src/model/refs.js";
import type {
  Batch,
  Bounds,
  StoreDriver,
  Lock,
  LogEntry,
  Range,
  Reader,
  RowWrite,
  StoredHead,
} from "../../src/store/driver.js";
import { odds, pass, upTo } from "./chance.js";
import type { Journal } from "./journal.js";

const FIRST_HEAD: StoredHead = { storeId: "0".repeat(32), revision: 0, clock: new Uint8Array() };
const FOLLOW_INTERVAL_MS = 250;
const COMMIT_MS_MAX = 10;
/** One read of the log, three fetches of rows for the calls and three for background work, and the commit. */
const ROUND_TRIPS_MAX = 8;

/** The store as one commit left it. It never changes, so it is its own snapshot. */
class Contents implements Reader {
  constructor(
    private readonly stored = new Map<string, RowWrite>(),
    private readonly entries: readonly LogEntry[] = [],
    private readonly storedHead = FIRST_HEAD,
  ) {}

  after({ rows, entry, head, trimThrough = 0 }: Batch) {
    const stored = new Map(this.stored);
    for (const row of rows) {
      if (row.deleted) stored.delete(rowId(row.table, row));
      else stored.set(rowId(row.table, row), row);
    }
    const kept = this.entries.filter(({ revision }) => revision > trimThrough);
    return new Contents(stored, entry ? [...kept, entry] : kept, head);
  }

  async head() {
    return this.storedHead;
  }

  async rows(table: string, keys: readonly Key[]) {
    return keys.flatMap((key) => this.stored.get(rowId(table, key)) ?? []);
  }

  async page(table: string, { scope, after, rowsMax }: Range) {
    const rows = [...this.stored]
      .filter(([id, row]) => row.table === table && (!after || id > rowId(table, after)))
      .sort(([one], [other]) => (one < other ? -1 : 1))
      .map(([, row]) => row)
      .filter((row) => scope === undefined || row.scope === scope);
    return { rows: rows.slice(0, rowsMax), more: rows.length > rowsMax };
  }

  async log(after: number, { rowsMax }: Bounds) {
    return this.entries.filter(({ revision }) => revision > after).slice(0, rowsMax);
  }
}

/** A database in memory, which every replica shares. */
export class Store {
  contents = new Contents();
  readonly writeLock = pLimit(1);
  /** The share of commits that report failure. Half of those have landed. */
  failureRate = 0;

  constructor(
    readonly journal: Journal,
    private readonly onEntry: (entry: LogEntry) => void,
  ) {}

  apply(batch: Batch) {
    this.contents = this.contents.after(batch);
    if (batch.entry) this.onEntry(batch.entry);
  }
}

/** One server process's way to the store. */
export class StoreConnection implements StoreDriver {
  readonly name = "the simulated store";
  readonly followIntervalMs = FOLLOW_INTERVAL_MS;
  /** Until then every call fails. */
  downUntilMs = 0;
  /** Until then the server waits for the lock, and so commits nothing, while its peer goes on. */
  blockedUntilMs = 0;

  constructor(private readonly store: Store) {}

  head = async () => this.#reach().head();
  rows: Reader["rows"] = async (...query) => this.#reach().rows(...query);
  page: Reader["page"] = async (...query) => this.#reach().page(...query);
  log: Reader["log"] = async (...query) => this.#reach().log(...query);

  async snapshot<T>(read: (reader: Reader) => Promise<T>) {
    return read(this.#reach());
  }

  async lock(): Promise<Lock> {
    if (performance.now() < this.blockedUntilMs) await pass(this.blockedUntilMs - performance.now());
    this.#reach();
    const unlock = await new Promise<() => void>(
      (locked) => void this.store.writeLock(() => new Promise<void>(locked)),
    );
    // Taking the lock gives the head. Every other call is a round trip, in which no other replica can write.
    let roundTrips = 0;
    const counted =
      <Query extends unknown[], Result>(call: (...query: Query) => Result) =>
      (...query: Query) => {
        this.store.journal.require(++roundTrips <= ROUND_TRIPS_MAX, "a turn made too many round trips");
        return call(...query);
      };
    const [rows, page, log] = [counted(this.rows), counted(this.page), counted(this.log)];
    const { head } = this;
    const release = async () => unlock();
    const write = () => Promise.reject(new Error("only a restore writes outside a commit"));
    return { head, rows, page, log, write, release, commit: counted((batch) => this.#commit(batch)) };
  }

  async close() {
    this.downUntilMs = Infinity;
  }

  async #commit(batch: Batch) {
    this.#reach();
    await pass(upTo(COMMIT_MS_MAX));
    const fails = performance.now() < this.downUntilMs || odds(this.store.failureRate);
    const lands = !fails || odds(0.5);
    if (lands) this.store.apply(batch);
    if (!fails) return;
    this.store.journal.note(lands ? "commit landed unacknowledged" : "commit failed");
    throw new Error("the commit's outcome is unknown");
  }

  #reach() {
    if (performance.now() < this.downUntilMs) throw new Error("the store is out of reach");
    return this.store.contents;
  }
}
