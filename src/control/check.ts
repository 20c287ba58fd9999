import pLimit from "p-limit";
import { ACTORS } from "../domain/actors/tables.js";
import { Audit, type AuditReport } from "../domain/audit.js";
import { RESOURCES, TABLES } from "../domain/resources.js";
import { decodeRecord } from "../ledger/codec.js";
import { Memory } from "../ledger/memory.js";
import { Queries } from "../ledger/queries.js";
import { Refusal } from "../model/refusal.js";
import type { Reader } from "../store/driver.js";
import { scan } from "../store/scan.js";

/** A check holds a second copy of the memory, and a connection, for as long as it runs. */
const CHECKS_AT_ONCE_MAX = 2;

export type LedgerReport = AuditReport & { revision: bigint };

/** Audits the rows themselves, not any server's memory of them. The reader must be a snapshot. */
export async function checkLedger(snapshot: Reader): Promise<LedgerReport> {
  const { revision } = await snapshot.head();
  const audit = new Audit(
    await new Memory().load(snapshot, TABLES),
    RESOURCES.flatMap(({ audit }) => audit ?? []),
  );
  for await (const rows of scan(snapshot, ACTORS.name)) {
    for (const row of rows) audit.actor(decodeRecord(ACTORS, row.body));
  }
  return { ...audit.finish(), revision: BigInt(revision) };
}

/** Gives a function that checks the store, and refuses while too many checks are running. */
export function ledgerChecker(queries: Queries): () => Promise<LedgerReport> {
  const limit = pLimit(CHECKS_AT_ONCE_MAX);
  return async () => {
    if (limit.activeCount + limit.pendingCount >= CHECKS_AT_ONCE_MAX)
      throw new Refusal(
        "OVERLOADED",
        `${CHECKS_AT_ONCE_MAX} ledger checks are running already; retry when one has ended`,
      );
    return limit(() => queries.read((driver) => driver.snapshot(checkLedger)));
  };
}
