import type { Actor } from "../../gen/ateapi/actor_pb.js";
import type { Clock } from "../../gen/berth/store/v1/store_pb.js";
import type { Settings } from "../domain/ledger.js";
import type { FleetTable, Key, Records, Table } from "../domain/tables.js";
import type { Fleet } from "../scheduler/fleet.js";
import { decodeRecord, rowId } from "./codec.js";
import type { Reader } from "./driver.js";

/** Interrupts a decision that wants actors which the batch has not loaded. It is run again with them. */
export class ActorsNeeded extends Error {
  constructor(readonly keys: readonly Key[]) {
    super("a decision needs more actors loaded");
  }
}

/** The state that one batch decides on: the fleet, and the actors loaded for it. Every write can be undone. */
export class Workspace {
  readonly #actors = new Map<string, Actor | undefined>();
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

  async load(reader: Reader, keys: readonly Key[]): Promise<void> {
    const missing = this.#missing(keys);
    if (missing.length === 0) return;
    const rows = await reader.rows("actors", missing);
    for (const key of missing) this.#set("actors", key, undefined);
    for (const row of rows) this.#set("actors", row, decodeRecord("actors", row.body));
  }

  need(keys: readonly Key[]): void {
    const missing = this.#missing(keys);
    if (missing.length > 0) throw new ActorsNeeded(missing);
  }

  get<T extends Table>(table: T, key: Key): Records[T] | undefined {
    if (table !== "actors") return this.fleet.get(table, key) as Records[T] | undefined;
    const actor = this.#actors.get(rowId(table, key));
    if (!actor) this.need([key]);
    return actor as Records[T] | undefined;
  }

  write<T extends Table>(table: T, key: Key, record: Records[T] | undefined): void {
    this.#journal.push({ table, key, before: this.get(table, key) });
    this.#set(table, key, record);
  }

  undo(mark: number): void {
    for (const { table, key, before } of this.#journal.splice(mark).reverse()) this.#set(table, key, before);
  }

  #set(table: Table, key: Key, record: Records[Table] | undefined): void {
    if (table === "actors") this.#actors.set(rowId(table, key), record as Actor | undefined);
    else this.fleet.set(table, key, record as Records[FleetTable] | undefined);
  }

  #missing(keys: readonly Key[]): Key[] {
    return keys.filter((key) => !this.#actors.has(rowId("actors", key)));
  }
}
