import { checkLedger, type LedgerReport } from "../control/check.js";
import type { Records, Table } from "../domain/tables.js";
import type { Key } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import type { Driver, Range } from "../store/driver.js";
import { pageWithin } from "../store/scan.js";
import { decodeRecord } from "./codec.js";
import { storeUnavailable } from "./writer.js";

/** A check holds a second copy of the fleet and a connection for as long as it runs. */
const CHECKS_AT_ONCE_MAX = 2;

export interface Listing<T extends Table> {
  readonly records: Records[T][];
  /** Where the next page starts, if there is one. */
  readonly last: Key | undefined;
}

/** Reads that go to the store itself, and so see every commit that was acknowledged before them. */
export class Queries {
  readonly #driver: Driver;
  readonly #onError: (error: unknown) => void;
  #checks = 0;

  constructor(driver: Driver, onError: (error: unknown) => void) {
    this.#driver = driver;
    this.#onError = onError;
  }

  get<T extends Table>(table: T, key: Key): Promise<Records[T] | undefined> {
    return this.read(async () => {
      const [row] = await this.#driver.rows(table, [key]);
      return row && decodeRecord(table, row.body);
    });
  }

  list<T extends Table>(table: T, range: Range, only?: readonly string[]): Promise<Listing<T>> {
    return this.read(async () => {
      const { rows, more } = await pageWithin(this.#driver, table, range, only);
      return {
        records: rows.map(({ body }) => decodeRecord(table, body)),
        last: more ? rows.at(-1) : undefined,
      };
    });
  }

  async check(): Promise<LedgerReport> {
    if (this.#checks >= CHECKS_AT_ONCE_MAX) {
      throw new Refusal(
        "OVERLOADED",
        `${CHECKS_AT_ONCE_MAX} ledger checks are running already; retry when one has ended`,
      );
    }
    this.#checks++;
    try {
      return await this.read(() => this.#driver.snapshot(checkLedger));
    } finally {
      this.#checks--;
    }
  }

  /** For reads that need more of the driver than the methods above offer. */
  async read<T>(read: (driver: Driver) => Promise<T>): Promise<T> {
    try {
      return await read(this.#driver);
    } catch (error) {
      this.#onError(error);
      throw storeUnavailable();
    }
  }
}
