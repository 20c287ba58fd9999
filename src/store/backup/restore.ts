import { randomUUID } from "node:crypto";
import type { BackupFrame, BackupPage, BackupTrailer } from "../../../gen/berth/store/v1/backup_pb.js";
import type { StoreDriver, Lock, TableFormat } from "../driver.js";
import { checkRepresentable, MIGRATIONS, newerFormat } from "../migrations.js";
import { scan } from "../scan.js";
import type { CheckReport, Contents, Progress } from "./backup.js";
import { decodeFrames } from "./frames.js";

type Frames = AsyncIterable<BackupFrame["content"]>;

/**
 * Loads a backup into an empty store, in one transaction that commits only if all of it checks out.
 * The store is created at this version, and every format so far only adds to the one before, so that migrates an older backup.
 * The store is opened only once the input has shown itself to be a backup.
 */
export async function loadBackup<Report extends CheckReport>(
  contents: Contents<Report>,
  source: AsyncIterable<Uint8Array>,
  open: () => Promise<StoreDriver>,
  progress: Progress,
): Promise<Report & { revision: bigint }> {
  const frames = decodeFrames(source);
  const { value: first } = await frames.next();
  if (first?.case !== "header") throw new Error("the backup has no header");
  const { formatVersion, revision, clock } = first.value;
  if (formatVersion > MIGRATIONS.length) throw newerFormat("the backup", formatVersion, MIGRATIONS.length);

  const driver = await open();
  let lock: Lock | undefined;
  try {
    lock = await driver.lock({ lengthy: true });
    if ((await lock.head()).revision > 0) {
      throw new Error(
        `${driver.name} holds data already; restore into a new database, before any server has started on it`,
      );
    }
    const report = await verify(lock, contents, await load(lock, contents.tables, frames, progress));
    // A new id, so that no bookmark from after the backup can be taken for a place in this store's log.
    const head = { storeId: randomUUID().replaceAll("-", ""), revision: Number(revision), clock };
    await lock.commit({ rows: [], entry: undefined, head });
    return { ...report, revision };
  } finally {
    await lock?.release();
    await driver.close();
  }
}

async function load(
  lock: Lock,
  tables: readonly TableFormat[],
  frames: Frames,
  progress: Progress,
): Promise<BackupTrailer> {
  let total = 0;
  for await (const frame of frames) {
    if (frame.case === "trailer") return frame.value;
    if (frame.case !== "page") break;
    await loadPage(lock, tables, frame.value);
    progress((total += frame.value.rows.length));
  }
  throw new Error("the backup holds a part that this Berth does not know");
}

async function loadPage(lock: Lock, tables: readonly TableFormat[], page: BackupPage): Promise<void> {
  const table = tables.find(({ name }) => name === page.table);
  if (!table) throw new Error(`the backup holds the table ${page.table}, which this Berth does not know`);
  for (const row of page.rows) checkRepresentable(table, row, {});
  await lock.write(page.rows.map((row) => ({ ...row, table: table.name })));
}

/** A ledger that was unsound when it was backed up is restored as it was: it may be all that is left. */
async function verify<Report extends CheckReport>(
  lock: Lock,
  { tables, check }: Contents<Report>,
  { rowsByTable, discrepancies }: BackupTrailer,
): Promise<Report> {
  for (const { name: table } of tables) {
    let count = 0n;
    for await (const rows of scan(lock, table)) count += BigInt(rows.length);
    const expected = rowsByTable[table] ?? 0n;
    if (count !== expected)
      throw new Error(`${count} ${table} were restored, but the backup counts ${expected}`);
  }
  const report = await check(lock);
  if (report.totalDiscrepancies > discrepancies) {
    const [first] = report.discrepancies;
    throw new Error(
      `the restored ledger fails a check that the backup passed (${first?.subject ?? ""}: ${first?.message ?? ""})`,
    );
  }
  return report;
}
