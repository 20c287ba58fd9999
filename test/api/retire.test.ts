import fc from "fast-check";
import { expect } from "vitest";
import { WorkerState } from "../../src/index.js";
import { type Berth, startBerth, test } from "../support/berth.js";
import { STORE } from "../support/database.js";
import { hostOf, names } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const retire = async (berth: Berth, count: number, fields = {}) =>
  (await berth.client.capacity.retireWorkers({ sandboxClass: "gvisor", count, ...fields })).names;

test("it takes only idle workers of the class and the pool, and with too few takes none and says why", async ({
  berth,
}) => {
  await berth.runnableTemplate();
  await berth.agent("busy", { actors: 1 });
  await berth.runningActor("a1");
  await berth.agent("holding");
  await berth.runningActor("a2");
  await berth.pause("a2");
  for (const name of ["idle-1", "idle-2"]) await berth.agent(name);
  await berth.registeredWorker("spot", { pool: "spot" });
  await berth.registeredWorker("vm", { sandboxClass: "microvm" });

  expect((await berth.withoutWrites(() => refusal(retire(berth, 4)))).message).toContain(
    "3 of the 4 workers asked for are idle (1 holding a paused actor's snapshot, 1 hosting actors)",
  );
  expect(await retire(berth, 2, { workerPool: "default" })).toEqual(["idle-2", "idle-1"]);
  expect((await berth.getWorker("idle-1")).status!.state).toBe(WorkerState.DRAINING);
  expect(await retire(berth, 1)).toEqual(["spot"]);
});

test("the last worker of a snapshot directory is spared until that is empty, but not that of a bucket", async ({
  berth,
}) => {
  await berth.runnableTemplate();
  const own = await berth.agent("own", {
    store: "its-disk",
    features: ["shared-snapshots", "snapshot-cache"],
  });
  await berth.runningActor("a1");
  await berth.suspend("a1");
  await berth.agent("bucket", { store: "s3://bucket/berth" });
  for (const name of ["nfs-1", "nfs-2"]) await berth.agent(name, { store: "nfs" });
  expect((await refusal(retire(berth, 3))).message).toContain("2 the last way to a snapshot directory");
  expect(await retire(berth, 2)).toEqual(["nfs-2", "bucket"]);

  await berth.deleteActor("a1");
  await own.caughtUp();
  expect(await retire(berth, 1)).toEqual(["own"]);
});

test.for([1, 2])(
  "raced against resumes and pauses with seed %i, no retired worker hosts or holds anything",
  async (seed, { berth, database }) => {
    const replicas = [berth, STORE === "postgres" ? await startBerth({ db: database.location }) : berth];
    const actors = names("a", 8);
    await berth.runnableTemplate();
    await Promise.all(names("w", 12).map((name, index) => replicas[index % 2].agent(name, { actors: 2 })));
    await Promise.all(actors.map((name) => berth.actor(name)));

    const step = fc.record({
      verb: fc.constantFrom("resume", "resume", "pause", "suspend", "retire"),
      actor: fc.constantFrom(...actors),
      replica: fc.constantFrom(0, 1),
    });
    const retired: string[] = [];
    for (const round of fc.sample(fc.array(step, { minLength: 6, maxLength: 6 }), { seed, numRuns: 12 })) {
      await Promise.all(
        round.map(({ verb, actor, replica }) =>
          outcome(
            verb === "retire"
              ? retire(replicas[replica], 1).then((some) => retired.push(...some))
              : replicas[replica][verb](actor),
          ),
        ),
      );
      const used = (await berth.control.listActors({})).actors.flatMap((actor) => [
        hostOf(actor),
        ...actor.status!.snapshots.map(({ locality }) => locality),
      ]);
      expect(used.filter((worker) => retired.includes(worker!))).toEqual([]);
    }
    expect(new Set(retired).size).toBe(retired.length);
    expect(retired.length).toBeGreaterThan(3);
  },
);
