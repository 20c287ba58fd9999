import { expect, onTestFinished } from "vitest";
import { MIGRATIONS } from "../../../src/store/migrations.js";
import { isAlive, test } from "../../agent/support.js";
import { claim, createPool, getPool, members, poolWith } from "../../support/capacity.js";
import { ref, stateOf } from "../../support/driver.js";
import { refusal } from "../../support/refusals.js";
import { anotherDatabase, backupOf, restoreInto, withStore } from "../../support/stored.js";

const TELLS_PID = `require("http").createServer((_, reply) => reply.end(String(process.pid))).listen(process.env.PORT)`;

async function pidOf({ status }) {
  return Number(await (await fetch(`http://${status.workerAssignment.address}/`)).text());
}

test("a claimed actor is followed to PostgreSQL, through a migration, to its deletion, and its pool refills", async ({
  berth,
  host,
}) => {
  const [sqlite, postgres] = [await anotherDatabase("sqlite"), await anotherDatabase("postgres")];
  await berth.restart({ db: sqlite });
  await host.agent("w1");
  await berth.runnableTemplate("web", {
    sandboxConfig: { sandboxClass: "process" },
    containers: [
      { name: "app", command: [process.execPath, "-e", TELLS_PID], wakeupProbe: { httpGet: { port: 8080 } } },
    ],
  });
  await createPool(berth, 1);
  const pool = await poolWith(berth, { ready: 1 });
  const [member] = await members(berth);
  const pid = await pidOf(member);
  // So the refill is left to the new store.
  await berth.client.capacity.cordonWorker({ worker: { name: "w1" } });
  const claimed = await claim(berth, "c1");
  expect(claimed).toMatchObject({ uid: member.metadata!.uid, cold: false });
  await poolWith(berth, { ready: 0 });

  await berth.stop();
  await restoreInto(postgres, await backupOf(sqlite));
  // This process stands in for the next release, which has one more format version.
  MIGRATIONS.push({ sqlite: "", postgres: "ALTER TABLE berth_claims ADD note text" });
  onTestFinished(() => void MIGRATIONS.pop());
  const migrated: number[][] = [];
  await withStore(postgres, async () => {}, { onMigrated: (from, to) => migrated.push([from, to]) });
  expect(migrated).toEqual([[MIGRATIONS.length - 1, MIGRATIONS.length]]);
  await berth.restartInPlace({ db: postgres });
  await berth.workerWith("w1", { Connected: "TRUE Attached" });
  expect(await claim(berth, "c1")).toEqual(claimed);
  expect([await pidOf(claimed.actor), isAlive(pid)]).toEqual([pid, true]);

  await berth.client.capacity.uncordonWorker({ worker: { name: "w1" } });
  await berth.control.deleteActor({
    actor: ref(claimed.name),
    anyState: true,
    options: { uid: claimed.uid },
  });
  expect(await refusal(berth.getActor(claimed.name))).toMatchObject({
    code: "NotFound",
    reason: "NOT_FOUND",
  });
  expect(isAlive(pid)).toBe(false);

  await poolWith(berth, { ready: 1, Filled: "TRUE Filled" });
  expect((await getPool(berth)).metadata!.uid).toBe(pool.metadata!.uid);
  const { actors } = await berth.control.listActors({});
  expect(actors.map(stateOf)).toEqual(["RUNNING"]);
  expect(actors[0].status).toMatchObject({ warmPool: "p", claimId: "" });
  expect(actors[0].metadata!.uid).not.toBe(claimed.uid);
  expect(await pidOf(actors[0])).not.toBe(pid);
});
