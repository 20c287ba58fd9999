import type { StoreDriver, Reader, TableFormat } from "../driver.js";
import { MIGRATIONS } from "../migrations.js";
import { scan } from "../scan.js";
import { frameEncoder } from "./frames.js";

/** Told how many rows have gone by in all. */
export type Progress = (rows: number) => void;

export interface CheckReport {
  readonly discrepancies: readonly { subject: string; message: string }[];
  readonly totalDiscrepancies: bigint;
}

/** What a store holds, and how to tell whether that is sound. */
export interface Contents<Report extends CheckReport> {
  readonly tables: readonly TableFormat[];
  readonly check: (snapshot: Reader) => Promise<Report>;
}

/** Writes one snapshot of a store, a page at a time, and returns the ledger check of that same snapshot. */
export function writeBackup<Report extends CheckReport>(
  { tables, check }: Contents<Report>,
  driver: StoreDriver,
  write: (bytes: Uint8Array) => Promise<void>,
  progress: Progress,
): Promise<Report> {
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
    for (const { name: table } of tables) {
      for await (const page of scan(snapshot, table)) {
        if (page.length === 0) continue;
        await write(encode({ case: "page", value: { table, rows: [...page] } }));
        rowsByTable[table] = (rowsByTable[table] ?? 0n) + BigInt(page.length);
        progress((total += page.length));
      }
    }
    const report = await check(snapshot);
    await write(
      encode({ case: "trailer", value: { rowsByTable, discrepancies: report.totalDiscrepancies } }),
    );
    return report;
  });
}
