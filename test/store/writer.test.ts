import { expect, vi } from "vitest";
import { createAtespace } from "../../src/domain/atespaces/atespaces.js";
import { ATESPACES } from "../../src/domain/atespaces/tables.js";
import { USAGE } from "../../src/domain/templates/tables.js";
import { FLEET } from "../../src/domain/workers/tables.js";
import { deleteWorker } from "../../src/domain/workers/workers.js";
import { LogTrimmer } from "../../src/ledger/log-trimmer.js";
import { unscoped } from "../../src/model/refs.js";
import { outcomes, populate, resume, test } from "./support.js";

const freeSlots = (writer) => writer.look((view) => view.index(FLEET).census.pools()[0].free.slots);

test("commands that arrive together share one commit, and later ones see earlier ones", async ({ open }) => {
  const { run, batches, discrepancies } = await open();
  await run(populate({ slots: 2, actors: 3 }));
  // On a busy machine, deciding could use up the batch's time.
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now());
  const calls = ["a0", "a1", "a2"].map((name) => run(resume(name)));
  expect(await outcomes(calls).finally(() => clock.mockRestore())).toEqual(["ok", "ok", "FLEET_FULL"]);
  expect(batches).toEqual([1, 3]);
  expect(await discrepancies()).toEqual([]);
});

test.for([
  ["throws", () => JSON.parse("{")],
  ["writes what cannot be encoded", (ledger) => ledger.put(USAGE, { ...ledger.all(USAGE)[0], actors: 0.5 })],
])("a command that %s leaves no trace and fails alone", async ([, misstep], { open }) => {
  const { run, events, discrepancies } = await open();
  await run(populate());
  const broken = run((ledger) => [resume("a0")(ledger), misstep(ledger)]);
  const [first, second] = await outcomes([broken, run(resume("a1"))]);
  expect(first).not.toBe("ok");
  expect(second).toBe("ok");
  expect(events.filter((kind) => kind === "actor resumed")).toHaveLength(1);
  expect(await discrepancies()).toEqual([]);
});

test("a damaged row is named, and fails only the command that reads it", async ({ open }) => {
  const { run, driver } = await open();
  await run(populate());
  const lock = await driver.lock();
  const rows = [
    { table: "actors", scope: "default", name: "a0", body: Uint8Array.of(10, 99), deleted: false },
  ];
  await lock.commit({ rows, head: await lock.head() }).finally(() => lock.release());
  expect(await outcomes([run(resume("a0")), run(resume("a1"))])).toEqual([
    expect.stringContaining("the row default/a0 of actors is damaged"),
    "ok",
  ]);
});

test("a worker deleted in the batch that places on it crashes that actor too", async ({ open }) => {
  const { run, events, discrepancies } = await open();
  await run(populate({ slots: 2 }));
  await run(resume("a0"));
  const remove = (ledger) => deleteWorker(ledger, { atespace: "", name: "w1" }, undefined);
  await Promise.all([run(resume("a1")), run(remove)]);
  expect(events.filter((kind) => kind === "actor crashed")).toHaveLength(2);
  expect(await discrepancies()).toEqual([]);
});

test.for([
  { outcome: "never landed", lands: false, next: "ok" },
  { outcome: "landed unacknowledged", lands: true, next: "FLEET_FULL" },
])(
  "a commit that $outcome fails its whole batch, and the next one sees the truth",
  async ({ lands, next }, { open }) => {
    let failing = false;
    const { writer, run, discrepancies } = await open({
      async tamper(commit) {
        if (!failing || lands) await commit();
        if (failing) throw new Error("the disk went away");
      },
    });
    await run(populate());

    failing = true;
    const calls = [run(resume("a0")), run(resume("a1"))];
    expect(await outcomes(calls)).toEqual(["STORE_UNAVAILABLE", "STORE_UNAVAILABLE"]);
    expect(writer.healthy).toBe(false);
    expect(await freeSlots(writer)).toBe(1);

    failing = false;
    expect(await outcomes([run(resume("a1"))])).toEqual([next]);
    await run((ledger) => createAtespace(ledger, "later"));
    expect(writer.healthy).toBe(true);
    expect(await discrepancies()).toEqual([]);
  },
);

test("a look at the fleet never sees a batch that is still committing", async ({ open }) => {
  let looked;
  const { writer, run } = await open({
    async tamper(commit) {
      if (writer.revision === 0) return commit();
      looked = freeSlots(writer);
      await new Promise(setImmediate);
      throw new Error("the commit failed");
    },
  });
  await run(populate());
  await outcomes([run(resume("a0"))]);
  expect(await looked).toBe(1);
});

test("a second writer catches up before it decides", async ({ open }) => {
  const [a, b] = [await open(), await open()];
  await a.run(populate());
  const results = await outcomes([a.run(resume("a0")), b.run(resume("a1"))]);
  expect(results.sort()).toEqual(["FLEET_FULL", "ok"]);
  expect(await a.discrepancies()).toEqual([]);
});

test("a writer whose place in the log was trimmed away reloads", async ({ open }) => {
  const [a, b] = [await open({ logRevisionsKept: 10 }), await open()];
  await a.run(populate());
  await a.run(resume("a0"));
  await a.run((ledger) => Array.from({ length: 1000 }, (_, number) => createAtespace(ledger, `s${number}`)));
  expect(await a.driver.log(0, { rowsMax: 10, bytesMax: 1e9 })).toHaveLength(1);

  expect(await outcomes([b.run(resume("a1"))])).toEqual(["FLEET_FULL"]);
  expect(await b.writer.look((view) => view.get(ATESPACES, unscoped("s999")))).toBeDefined();
});

test("a full queue turns calls away, and closing finishes those that it took", async ({ open }) => {
  const { writer, run } = await open({ writeQueueMax: 2 });
  const submit = (name) => run((ledger) => createAtespace(ledger, name));
  const taken = outcomes(["a", "b", "c"].map(submit));
  await writer.close();
  expect(await taken).toEqual(["ok", "ok", "OVERLOADED"]);
  expect(await outcomes([submit("d")])).toEqual(["SHUTTING_DOWN"]);
});

test("large requests fill the queue by their size, and give the room back", async ({ open }) => {
  const { run } = await open();
  const submit = (name) => run((ledger) => createAtespace(ledger, name), 40 * 1024 * 1024);
  expect(await outcomes(["a", "b"].map(submit))).toEqual(["ok", "OVERLOADED"]);
  expect(await outcomes([submit("b")])).toEqual(["ok"]);
});

test("the change log is trimmed by its size too", () => {
  const trimmer = new LogTrimmer();
  const body = { length: 100 * 1024 * 1024 };
  expect([1, 2, 3, 4].map((revision) => trimmer.after({ revision, body }))).toEqual([
    undefined,
    0,
    undefined,
    2,
  ]);
});
