import type { Actor } from "../gen/ateapi/actor_pb.js";
import { Control } from "../gen/ateapi/service_pb.js";
import { FleetService } from "../gen/berth/v1/fleet_pb.js";
import type { Connection } from "./connection.js";

const COUNTS = ["workers", "actors", "assignments"] as const;

export async function eachActor(
  connection: Connection,
  atespace: string,
  visit: (actor: Actor) => void,
): Promise<void> {
  let pageToken = "";
  do {
    const page = await connection.call(Control.method.listActors, { atespace, options: { pageToken } });
    page.actors.forEach(visit);
    pageToken = page.nextPageToken;
  } while (pageToken);
}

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

export async function countWaiting(connection: Connection, atespace: string): Promise<number> {
  let waiting = 0;
  await eachActor(connection, atespace, ({ status }) => {
    if (status?.conditions.some(({ reason }) => reason === "Waiting")) waiting++;
  });
  return waiting;
}
