import { Control } from "../../gen/ateapi/service_pb.js";
import { QUEUE_SECONDS_MAX } from "../../src/model/duration.js";
import type { Case } from "../case.js";
import { indexes, takeAny } from "../churn.js";
import { Connection } from "../connection.js";
import { auditLedger, countWaiting } from "../ledger.js";
import { resumeActor, suspendActor } from "../lifecycle.js";
import { repeat } from "../load.js";
import { actorName, ATESPACE } from "../names.js";
import { figure, verdict } from "../report.js";
import { seedActors, seedWorkers, TEMPLATE, WORKER_SLOTS } from "../seed.js";
import { startBerth } from "../servers.js";
import { untilClear } from "../until.js";

const WORKERS = 4;
const SLOTS = WORKERS * WORKER_SLOTS;
const WAITERS = { full: 10_000, tiny: 300 };
const OTHER_TENANT = "other";
const TARGET_SLOTS_MAX = 2;
/** A round is given up after this many. */
const FREED_SLOTS_MAX = 50;
/** While the queue fills, each poll lists every waiter, so those polls are rare. */
const POLL_MS = { queueing: 500, serving: 1 };

export const fair: Case = {
  name: "fair",
  summary:
    "freed slots until a tenant is served behind another's 10,000 waiters, with and without fair shares",
  async run({ rounds, tiny }) {
    const waiters = tiny ? WAITERS.tiny : WAITERS.full;
    const shared = await freedSlots(["--fair-share"], waiters, rounds);
    const oldestFirst = await freedSlots([], waiters, 1);
    const shown = (counts: number[]): string =>
      counts.map((count) => (count > FREED_SLOTS_MAX ? `over ${FREED_SLOTS_MAX}` : count)).join(", ");
    const met = Math.max(...shared.counts) <= TARGET_SLOTS_MAX;
    return [
      `behind ${figure(waiters, 0)} waiters, the freed slots up to and with the one that the other tenant got`,
      `fair shares: ${shown(shared.counts)}, target at most ${TARGET_SLOTS_MAX}: ${verdict(met)}`,
      `oldest first: ${shown(oldestFirst.counts)}`,
      ...[shared, oldestFirst].map(({ audit }) => `ledger sound: ${audit}`),
    ];
  },
};

/** The other tenant keeps what it gets. So from the second round on it was served last, which is its worst case. */
async function freedSlots(
  flags: string[],
  waiters: number,
  rounds: number,
): Promise<{ counts: number[]; audit: string }> {
  const server = await startBerth(undefined, flags);
  const { connection } = server;
  await seedWorkers(connection, WORKERS);
  await seedActors(connection, SLOTS + waiters);
  await connection.call(Control.method.createAtespace, { atespace: { metadata: { name: OTHER_TENANT } } });
  await repeat(SLOTS, (index) => resumeActor(connection, index));

  // A waiter lasts only as long as its call.
  const held = new Connection(server.address, { silenceMsMax: QUEUE_SECONDS_MAX * 1000 });
  const running = indexes(SLOTS);
  const served: string[] = [];
  let failure: string | undefined;
  function enqueue(atespace: string, index: number): void {
    const actor = { atespace, name: actorName(index) };
    // The first tenant's waiters use up all the calls that one connection may have.
    const caller = atespace === ATESPACE ? held : connection;
    caller.call(Control.method.resumeActor, { actor, queueSeconds: QUEUE_SECONDS_MAX }).then(
      () => {
        served.push(atespace);
        if (atespace === ATESPACE) running.push(index);
      },
      (error: Error) => (failure ??= error.message),
    );
  }
  function until(pollMs: number, what: string, holds: () => Promise<boolean> | boolean): Promise<void> {
    return untilClear(pollMs, async () => {
      if (failure) throw new Error(`a waiter's call ended: ${failure}`);
      return (await holds()) ? undefined : `waited in vain until ${what}`;
    });
  }
  for (const index of indexes(waiters)) enqueue(ATESPACE, SLOTS + index);
  await until(
    POLL_MS.queueing,
    "all wait",
    async () => (await countWaiting(connection, ATESPACE)) === waiters,
  );

  const counts: number[] = [];
  while (counts.length < rounds && counts.every((count) => count <= FREED_SLOTS_MAX)) {
    const metadata = { atespace: OTHER_TENANT, name: actorName(counts.length) };
    await connection.call(Control.method.createActor, { actor: { metadata, actorTemplate: TEMPLATE } });
    enqueue(OTHER_TENANT, counts.length);
    await until(
      POLL_MS.serving,
      "it waits",
      async () => (await countWaiting(connection, OTHER_TENANT)) === 1,
    );
    served.length = 0;
    while (served.length < FREED_SLOTS_MAX && !served.includes(OTHER_TENANT)) {
      const before = served.length;
      await suspendActor(connection, takeAny(running));
      await until(POLL_MS.serving, "the freed slot is taken", () => served.length > before);
    }
    counts.push(served.includes(OTHER_TENANT) ? served.length : Infinity);
  }
  const actors = SLOTS + waiters + counts.length;
  const audit = await auditLedger(connection, { workers: WORKERS, actors, assignments: SLOTS });
  held.close();
  await server.stop();
  return { counts, audit };
}
