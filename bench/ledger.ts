import { FleetService } from "../gen/berth/v1/fleet_pb.js";
import type { Connection } from "./connection.js";

const COUNTS = ["workers", "actors", "assignments"] as const;

/** Rejects unless the ledger is sound and holds exactly what the load generator was told that it holds. */
export async function auditLedger(
  connection: Connection,
  expected: Readonly<Record<(typeof COUNTS)[number], number>>,
): Promise<string> {
  const ledger = await connection.call(FleetService.method.checkLedger, {});
  const [first] = ledger.discrepancies;
  if (first) {
    throw new Error(
      `the ledger has ${ledger.totalDiscrepancies} discrepancies; ${first.subject}: ${first.message}`,
    );
  }
  for (const count of COUNTS) {
    if (Number(ledger[count]) !== expected[count]) {
      throw new Error(
        `the ledger has ${ledger[count]} ${count}, where the answers add up to ${expected[count]}`,
      );
    }
  }
  return COUNTS.map((count) => `${ledger[count].toLocaleString("en")} ${count}`).join(", ");
}
