import type { Message } from "@bufbuild/protobuf";
import type { Key } from "../model/refs.js";
import type { StoreDriver, Page, Reader } from "../store/driver.js";
import { decodeRecord } from "./codec.js";
import { storeUnavailable } from "./refusals.js";
import type { Table } from "./table.js";

export interface Listing<Row> {
  readonly records: Row[];
  /** Where the next page starts, if there is one. */
  readonly last: Key | undefined;
}

/** Reads that go to the store itself, and so see every commit that was acknowledged before them. */
export class Queries {
  readonly #driver: StoreDriver;
  readonly #onError: (error: unknown) => void;

  constructor(driver: StoreDriver, onError: (error: unknown) => void) {
    this.#driver = driver;
    this.#onError = onError;
  }

  get<Row extends Message>(table: Table<Row>, key: Key): Promise<Row | undefined> {
    return this.read(async () => {
      const [row] = await this.#driver.rows(table.name, [key]);
      return row && decodeRecord(table, row.body);
    });
  }

  /** `readPage` is given the store and the table's name. */
  list<Row extends Message>(
    table: Table<Row>,
    readPage: (reader: Reader, table: string) => Promise<Page>,
  ): Promise<Listing<Row>> {
    return this.read(async () => {
      const { rows, more } = await readPage(this.#driver, table.name);
      return {
        records: rows.map(({ body }) => decodeRecord(table, body)),
        last: more ? rows.at(-1) : undefined,
      };
    });
  }

  /** For reads that need more of the driver than the methods above offer. */
  async read<T>(read: (driver: StoreDriver) => Promise<T>): Promise<T> {
    try {
      return await read(this.#driver);
    } catch (error) {
      this.#onError(error);
      throw storeUnavailable();
    }
  }
}
