import { TABLE_NAMES } from "../../domain/tables.js";
import { checkLedger, type LedgerReport } from "../../control/check.js";
import type { Driver } from "../driver.js";
import { MIGRATIONS } from "../migrations.js";
import { scan } from "../scan.js";
import { frameEncoder } from "./frames.js";

/** Told how many rows have gone by in all. */
export type Progress = (rows: number) => void;

/** Writes one snapshot of a store, a page at a time, and returns the ledger check of that same snapshot. */
export function backUp(
  driver: Driver,
  write: (bytes: Uint8Array) => Promise<void>,
  progress: Progress,
): Promise<LedgerReport> {
  return driver.snapshot(async (snapshot) => {
    const encode = frameEncoder();
    const { revision, clock } = await snapshot.head();
    await write(
      encode({
        case: "header",
        value: { formatVersion: MIGRATIONS.length, revision: BigInt(revision), clock },
      }),
    );

    const rowsByTable: Record<string, bigint> = {};
    let total = 0;
    for (const table of TABLE_NAMES) {
      for await (const page of scan(snapshot, table)) {
        if (page.length === 0) continue;
        await write(encode({ case: "page", value: { table, rows: [...page] } }));
        rowsByTable[table] = (rowsByTable[table] ?? 0n) + BigInt(page.length);
        progress((total += page.length));
      }
    }
    const report = await checkLedger(snapshot);
    await write(
      encode({ case: "trailer", value: { rowsByTable, discrepancies: report.totalDiscrepancies } }),
    );
    return report;
  });
}
