import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import type { Settings } from "../domain/ledger.js";
import {
  type FleetTable,
  isFleetTable,
  LOADED_TABLES,
  type LoadedTable,
  type Records,
  type Table,
} from "../domain/tables.js";
import type { Key } from "../model/refs.js";
import type { Fleet } from "../scheduler/fleet.js";
import type { Reader } from "../store/driver.js";
import { decodeRecord, rowId } from "./codec.js";

/** A row that is not held in memory: an actor, unless it names another table. */
export type Wanted = Key & { readonly table?: LoadedTable };

/** Interrupts a decision that wants rows which the batch has not loaded. It is run again with them. */
export class RowsNeeded extends Error {
  constructor(readonly wanted: readonly Wanted[]) {
    super("a decision needs more rows loaded");
  }
}

/** The state that one batch decides on: the fleet, and the rows loaded for it. Every write can be undone. */
export class Workspace {
  readonly #loaded = new Map<string, Records[Table] | undefined>();
  readonly #journal: { table: Table; key: Key; before: Records[Table] | undefined }[] = [];

  constructor(
    readonly fleet: Fleet,
    public clock: Clock,
    readonly settings: Settings,
  ) {}

  /** A point that `undo` can return to. */
  get mark(): number {
    return this.#journal.length;
  }

  async load(reader: Reader, wanted: readonly Wanted[]): Promise<void> {
    const missing = this.#missing(wanted);
    for (const table of LOADED_TABLES) {
      const keys = missing.filter((each) => (each.table ?? "actors") === table);
      if (keys.length === 0) continue;
      const rows = await reader.rows(table, keys);
      for (const key of keys) this.#set(table, key, undefined);
      for (const row of rows) this.#set(table, row, decodeRecord(table, row.body));
    }
  }

  need(wanted: readonly Wanted[], ahead?: () => Wanted[]): void {
    const missing = this.#missing(wanted);
    if (missing.length > 0) throw new RowsNeeded([...missing, ...(ahead?.() ?? [])]);
  }

  get<T extends Table>(table: T, key: Key): Records[T] | undefined {
    if (isFleetTable(table)) return this.fleet.get(table, key);
    const record = this.#loaded.get(rowId(table, key));
    if (!record) this.need([{ scope: key.scope, name: key.name, table }]);
    return record as Records[T] | undefined;
  }

  write<T extends Table>(table: T, key: Key, record: Records[T] | undefined): void {
    this.#journal.push({ table, key, before: this.get(table, key) });
    this.#set(table, key, record);
  }

  undo(mark: number): void {
    for (const { table, key, before } of this.#journal.splice(mark).reverse()) this.#set(table, key, before);
  }

  #set(table: Table, key: Key, record: Records[Table] | undefined): void {
    if (isFleetTable(table)) this.fleet.set(table, key, record as Records[FleetTable] | undefined);
    else this.#loaded.set(rowId(table, key), record);
  }

  #missing(wanted: readonly Wanted[]): Wanted[] {
    return wanted.filter((each) => !this.#loaded.has(rowId(each.table ?? "actors", each)));
  }
}
