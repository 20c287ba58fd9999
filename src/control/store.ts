import { TABLES } from "../domain/resources.js";
import { type Progress, writeBackup } from "../store/backup/backup.js";
import { loadBackup } from "../store/backup/restore.js";
import type { StoreDriver } from "../store/driver.js";
import type { OpenOptions } from "../store/migrations.js";
import { openDriver } from "../store/open-store.js";
import { checkLedger, type LedgerReport } from "./check.js";

// Opens, backs up and restores a store. `src/store` knows neither Berth's tables nor their check, so both are passed in here.

const CONTENTS = { tables: TABLES, check: checkLedger };

export type StoreOptions = Omit<OpenOptions, "tables">;

export function openStore(location: string, options: StoreOptions = {}): Promise<StoreDriver> {
  return openDriver(location, { ...options, tables: TABLES });
}

export function backUp(
  driver: StoreDriver,
  write: (bytes: Uint8Array) => Promise<void>,
  progress: Progress,
): Promise<LedgerReport> {
  return writeBackup(CONTENTS, driver, write, progress);
}

export function restore(
  source: AsyncIterable<Uint8Array>,
  open: () => Promise<StoreDriver>,
  progress: Progress,
): Promise<LedgerReport> {
  return loadBackup(CONTENTS, source, open, progress);
}
