import { randomUUID } from "node:crypto";
import { usageKey } from "../src/domain/tables.js";
import { decodeRecord, encodeChange } from "../src/store/codec.js";
import type { RowWrite } from "../src/store/driver.js";
import { openStore } from "../src/store/open-store.js";
import { actorName, ATESPACE } from "./names.js";
import { seedActors, TEMPLATE } from "./seed.js";
import { type Server, startBerth } from "./servers.js";

const ROWS_PER_COMMIT = 50_000;

/** A new Berth that holds this many suspended actors, and nothing else. */
export async function startWithActors(count: number, db?: string): Promise<Server> {
  const server = await startBerth(db);
  await seedActors(server.connection, 1);
  return server.restart("SIGTERM", { meanwhile: (store) => multiplyActors(store, count) });
}

/**
 * Brings a stopped server's store from one actor to `count`, by copying that one under new names and uids.
 * CreateActor would take half an hour over ten million. The ledger check vouches for the result.
 */
async function multiplyActors(db: string, count: number): Promise<void> {
  const driver = await openStore(db, { asIs: true });
  const key = usageKey(TEMPLATE, ATESPACE);
  const [model] = await driver.rows("actors", [{ scope: ATESPACE, name: actorName(0) }]);
  const [usage] = await driver.rows("usage", [key]);
  if (!model || !usage) throw new Error("the store has no actor to copy");
  const bytes = Buffer.from(model.body);
  const nameOffset = bytes.indexOf(actorName(0));
  const uidOffset = bytes.indexOf(decodeRecord("actors", bytes).metadata?.uid ?? "");

  for (let stored = 1; stored < count;) {
    const rows: RowWrite[] = [];
    for (; stored < count && rows.length < ROWS_PER_COMMIT; stored++) {
      const [name, body] = [actorName(stored), Buffer.from(bytes)];
      body.write(name, nameOffset, "latin1");
      body.write(randomUUID(), uidOffset, "latin1");
      rows.push({ table: "actors", scope: ATESPACE, name, body, deleted: false });
    }
    const record = { ...decodeRecord("usage", usage.body), actors: stored };
    rows.push(encodeChange({ table: "usage", key, record, deleted: false }));
    const lock = await driver.lock({ lengthy: true });
    await lock.commit({ rows, entry: undefined, head: await lock.head() }).finally(() => lock.release());
  }
  await driver.close();
}
