import { Audit, type AuditReport } from "../domain/audit.js";
import { FleetRecords } from "../ledger/memory.js";
import { decodeRecord } from "../ledger/codec.js";
import type { Reader } from "../store/driver.js";
import { loadFleet, scan } from "../store/scan.js";

export type LedgerReport = AuditReport & { revision: bigint };

/** Audits the rows themselves, not any server's memory of them. The reader must be a snapshot. */
export async function checkLedger(snapshot: Reader): Promise<LedgerReport> {
  const { revision } = await snapshot.head();
  const audit = new Audit(await loadFleet(snapshot, new FleetRecords()));
  for await (const rows of scan(snapshot, "actors")) {
    for (const row of rows) audit.actor(decodeRecord("actors", row.body));
  }
  return { ...audit.finish(), revision: BigInt(revision) };
}
