import { fromBinary } from "@bufbuild/protobuf";
import { ClockSchema } from "../../gen/berth/store/v1/store_pb.js";
import type { FleetRecords } from "../scheduler/fleet-records.js";
import type { Reader } from "../store/driver.js";

/**
 * Counts the operations that have outlived their deadline. Deadlines run on the stored clock, and a scrape
 * must not wait for the store, so each count uses the clock as the one before it found it.
 */
export class Overdue {
  #nowMs = 0;
  #reading = false;

  constructor(private readonly store: Pick<Reader, "head">) {}

  count(fleet: FleetRecords): number {
    const operations = fleet.all("operations");
    if (operations.length > 0 && !this.#reading) void this.#readClock();
    return operations.filter(({ dueMs }) => dueMs < this.#nowMs).length;
  }

  async #readClock(): Promise<void> {
    this.#reading = true;
    try {
      this.#nowMs = fromBinary(ClockSchema, (await this.store.head()).clock).nowMs;
    } catch {
      // The writer reports a failing store, and the clock stands still meanwhile.
    }
    this.#reading = false;
  }
}
