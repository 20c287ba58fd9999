import { expect } from "vitest";
import { ActorState, listPages, SandboxPhase, WorkerStanding } from "../../src/index.js";
import { startBerth, test } from "../support/berth.js";
import { BRISK, enqueue } from "../support/capacity.js";
import { names, ref } from "../support/driver.js";
import { invalidFields, outcome } from "../support/refusals.js";

const pathOf = ({ metadata }) => [metadata.atespace, metadata.name].filter(Boolean).join("/");

async function found(find, field, request) {
  const paths = [];
  for await (const page of listPages(find, request)) paths.push(...page[field].map(pathOf));
  return paths;
}
const workersFound = (berth, request) => found(berth.client.survey.findWorkers, "workers", request);
const actorsFound = (berth, request) => found(berth.client.survey.findActors, "actors", request);

async function actorCounts(berth, atespace = "") {
  const { atespaces } = await berth.client.survey.summarizeActors({ atespace });
  const counts = ({ states, waiting }) => ({
    ...Object.fromEntries(states.map(({ state, actors }) => [ActorState[state], actors])),
    waiting,
  });
  return Object.fromEntries(atespaces.map((each) => [each.atespace, counts(each)]));
}

test("the fleet is summed by class and pool, with the unregistered apart", async ({ berth }) => {
  await berth.template("web", { cpu: "500m", memory: "1Gi" });
  await berth.registeredWorker("full", { actors: 1, cpu: "2", memory: "4Gi" });
  await berth.runningActor("a1");
  await berth.registeredWorker("idle", { actors: 4, cpu: "1.5", memory: "2Gi" });
  await berth.registeredWorker("leaving", { actors: 2, cpu: "1" });
  await berth.control.drainWorker({ worker: { name: "leaving" } });
  await berth.registeredWorker("vm", { pool: "a", sandboxClass: "microvm", actors: 0 });
  await berth.worker("new", { pool: "z" });
  const one = (standing) => ({ standing: WorkerStanding[standing], workers: 1 });

  expect((await berth.client.survey.summarizeFleet({})).pools).toMatchObject([
    { sandboxClass: "", workerPool: "z", standings: [one("UNREGISTERED")] },
    {
      sandboxClass: "gvisor",
      workerNamespace: "default",
      workerPool: "default",
      standings: [one("DRAINING"), one("FULL"), one("IDLE")],
      capacity: { slots: 7, cpuCores: 4.5, memoryBytes: 6 * 2 ** 30 },
      booked: { slots: 1, cpuCores: 0.5, memoryBytes: 2 ** 30 },
      free: { slots: 4, cpuCores: 1.5, memoryBytes: 2 * 2 ** 30 },
    },
    { sandboxClass: "microvm", workerPool: "a", standings: [one("NO_SLOTS")] },
  ]);
});

test("a worker that has run out of a resource is full, while its standing still counts slots", async ({
  berth,
}) => {
  await berth.template("web", { cpu: "1", memory: "1Gi" });
  const workers = {
    cordoned: { actors: 1, cpu: "4", memory: "4Gi" },
    cpu: { actors: 4, cpu: "1", memory: "4Gi" },
    memory: { actors: 4, cpu: "4", memory: "1Gi" },
    slots: { actors: 1, cpu: "4", memory: "4Gi" },
    spare: { actors: 4, cpu: "4", memory: "4Gi" },
  };
  for (const [name, size] of Object.entries(workers)) {
    await berth.registeredWorker(name, size);
    await berth.runningActor(name);
  }
  await berth.client.capacity.cordonWorker({ worker: { name: "cordoned" } });
  const sums = async () => (await berth.client.survey.summarizeFleet({})).pools;

  expect(await workersFound(berth, { filter: { full: true } })).toEqual(["cpu", "memory", "slots"]);
  expect(await workersFound(berth, { filter: { full: false } })).toEqual(["cordoned", "spare"]);
  expect(await workersFound(berth, { filter: { standing: WorkerStanding.FULL } })).toEqual(["slots"]);
  expect(await sums()).toMatchObject([
    { fullWorkers: 3, free: { slots: 9 }, room: { slots: 3, cpuCores: 3 } },
  ]);
  await berth.suspend("cpu");
  expect(await sums()).toMatchObject([
    { fullWorkers: 2, free: { slots: 10 }, room: { slots: 7, cpuCores: 4 } },
  ]);
});

test("a worker's assignments come by actor, each once, in pages of any size", async ({ berth }) => {
  await berth.runnableTemplate();
  await berth.atespace("a");
  const agent = await berth.agent("w1", { actors: 8 });
  for (const path of ["d", "b", "a/z", "c"]) await berth.runningActor(path);
  // With its agent away, the first run of b stays booked.
  await berth.disconnect(agent);
  await berth.deleteActor("b", { anyState: true });
  agent.script = { STOPPED: "hold" };
  await agent.attach();
  await berth.runningActor("b");

  const { findAssignments } = berth.client.survey;
  for (const pageSize of [0, 1, 2, 5]) {
    const seen = [];
    for await (const page of listPages(findAssignments, { worker: { name: "w1" }, options: { pageSize } })) {
      expect(page.totalAssignments).toBe(5);
      seen.push(...page.assignments.map(({ actor }) => actor.name));
    }
    expect(seen.join("")).toBe("zbbcd");
  }
  expect(await outcome(findAssignments({ worker: { name: "absent" } }))).toBe("NOT_FOUND");
});

test("workers are found by every field of the filter, in pages of any size", async ({ berth }) => {
  await berth.registeredWorker("d", { pool: "gpu", labels: { zone: "a" } });
  await berth.registeredWorker("gone");
  await berth.registeredWorker("b", { sandboxClass: "microvm", labels: { zone: "b" } });
  await berth.disconnect(await berth.agent("c", { labels: { zone: "a" } }));
  expect(await workersFound(berth, {})).toEqual(["b", "c", "d", "gone"]);
  // The newcomer takes the seat of the one that left, and must still be sorted in.
  await berth.control.deleteWorker({ worker: { name: "gone" } });
  await berth.worker("a");
  await berth.client.capacity.cordonWorker({ worker: { name: "b" } });

  for (const [filter, expected] of [
    [{}, "abcd"],
    [{ sandboxClass: "gvisor" }, "cd"],
    [{ workerPool: "gpu" }, "d"],
    [{ workerNamespace: "other" }, ""],
    [{ labelSelector: "zone in (a, b), zone!=b" }, "cd"],
    [{ labelSelector: "zone=a", workerPool: "default" }, "c"],
    [{ standing: WorkerStanding.UNREGISTERED }, "a"],
    [{ standing: WorkerStanding.CORDONED }, "b"],
    [{ standing: WorkerStanding.DISCONNECTED }, "c"],
  ] as const) {
    for (const pageSize of [0, 1, 3])
      expect((await workersFound(berth, { filter, options: { pageSize } })).join("")).toBe(expected);
  }
  expect(await berth.client.survey.findWorkers({ startName: "b", options: { pageSize: 1 } })).toMatchObject({
    workers: [await berth.getWorker("b")],
    totalWorkers: 4,
  });
  expect(await workersFound(berth, { startName: "e" })).toEqual([]);
});

test("a bad filter names its fields", async ({ berth: { client } }) => {
  const filter = { sandboxClass: "No", labelSelector: "zone=<b>", standing: 99 };
  expect(await invalidFields(client.survey.mapWorkers({ filter }))).toEqual(
    ["label_selector", "sandbox_class", "standing"].map((field) => `filter.${field}`),
  );
  for (const labelSelector of [",".repeat(1_000_000), names("k", 17).join()])
    expect(await invalidFields(client.survey.findWorkers({ filter: { labelSelector } }))).toEqual([
      "filter.label_selector",
    ]);
  expect(await invalidFields(client.survey.findActors({ state: 5 }))).toEqual(["state"]);
  expect(await invalidFields(client.survey.findActors({ options: { pageToken: "x" } }))).toEqual([
    "options.page_token",
  ]);
});

test("the map has a tile for each worker, until there are too many", async ({ berth }) => {
  await berth.template();
  await berth.registeredWorker("full", { actors: 1 });
  await berth.runningActor("a1");
  await berth.registeredWorker("large", { actors: 1000 });
  await berth.runningActor("a2");
  await berth.worker("new");
  expect(await berth.client.survey.mapWorkers({})).toMatchObject({
    workersPerTile: 1,
    classes: [
      { sandboxClass: "", tiles: [{ firstWorker: "new", fullnessPercent: 0, outOfService: 1 }] },
      {
        sandboxClass: "gvisor",
        tiles: [
          { firstWorker: "full", fullnessPercent: 100, outOfService: 0 },
          { firstWorker: "large", fullnessPercent: 1 },
        ],
      },
    ],
  });

  await Promise.all(names("w", 998).map((name) => berth.worker(name)));
  const { classes, workersPerTile } = await berth.client.survey.mapWorkers({});
  expect(workersPerTile).toBe(2);
  expect(classes[0].tiles).toHaveLength(500);
  expect(classes[0].tiles.at(-1)).toMatchObject({ firstWorker: "w997", workers: 1 });
  expect(classes[1].tiles).toMatchObject([{ firstWorker: "full", workers: 2, fullnessPercent: 50 }]);
});

test("actors are counted and found in every state, also after a restart", async ({ berth }) => {
  await berth.runnableTemplate();
  await berth.template("vm", { sandboxClass: "microvm" });
  await Promise.all([berth.atespace("team"), berth.atespace("empty")]);
  const agent = await berth.agent("w1", { actors: 8 });
  for (const path of ["running", "team/running", "crashed", "saving", "deleting", "reverting"])
    await berth.runningActor(path);
  await Promise.all([
    berth.actor("resting"),
    berth.actor("starting"),
    berth.actor("team/vm", { template: "vm" }),
  ]);
  agent.answer(await agent.sandboxOf("crashed"), { phase: SandboxPhase.FAILED });
  await berth.actorIn("crashed", "CRASHED");
  agent.hold();
  await berth.control.resumeActor({ actor: ref("starting"), noWait: true });
  await berth.control.suspendActor({ actor: ref("saving"), noWait: true });
  berth.deleteActor("deleting", { anyState: true }).catch(() => {});
  berth.revert("reverting").catch(() => {});
  await Promise.all([berth.actorIn("deleting", "DELETING"), berth.actorIn("reverting", "REVERTING")]);
  await enqueue(berth, "team/vm");

  expect((await berth.client.survey.summarizeFleet({})).waiting).toMatchObject([
    { sandboxClass: "microvm", reason: "NO_MATCHING_WORKER", actors: 1 },
  ]);
  expect(await actorsFound(berth, { waiting: true })).toEqual(["team/vm"]);
  expect(await actorCounts(berth, "team")).toEqual({ team: { RUNNING: 1, SUSPENDED: 1, waiting: 1 } });
  await berth.restart();

  const ones = {
    RESUMING: 1,
    RUNNING: 1,
    SUSPENDING: 1,
    SUSPENDED: 1,
    CRASHED: 1,
    DELETING: 1,
    REVERTING: 1,
  };
  expect(await actorCounts(berth)).toEqual({
    default: { ...ones, waiting: 0 },
    empty: { waiting: 0 },
    team: { RUNNING: 1, SUSPENDED: 1, waiting: 0 },
  });
  const { actors } = await berth.control.listActors({});
  for (const state of [0, ...Object.keys(ones).map((name) => ActorState[name])]) {
    const expected = actors.filter(({ status }) => !state || status.state === state).map(pathOf);
    for (const pageSize of [0, 1, 2])
      expect(await actorsFound(berth, { state, options: { pageSize } })).toEqual(expected);
  }
  expect(await actorsFound(berth, { sandboxClass: "microvm" })).toEqual(["team/vm"]);
  expect(await actorsFound(berth, { atespace: "team", sandboxClass: "gvisor" })).toEqual(["team/running"]);
  expect(await actorsFound(berth, { name: "running", options: { pageSize: 1 } })).toEqual([
    "default/running",
    "team/running",
  ]);
  expect(await actorsFound(berth, { name: "running", state: ActorState.CRASHED })).toEqual([]);
  expect(await actorsFound(berth, { atespace: "absent" })).toEqual([]);
});

test("an actor stops counting as crashed when it is reverted or deleted", async ({ berth }) => {
  await berth.template();
  await berth.registeredWorker("w1", { actors: 20 });
  const all = names("a", 20);
  await Promise.all(all.map((name) => berth.runningActor(name)));
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  await Promise.all([berth.revert("a0"), berth.deleteActor("a1")]);
  expect(await actorCounts(berth)).toEqual({ default: { CRASHED: 18, SUSPENDED: 1, waiting: 0 } });
  expect(await actorsFound(berth, { state: ActorState.CRASHED, options: { pageSize: 3 } })).toEqual(
    all
      .slice(2)
      .sort()
      .map((name) => `default/${name}`),
  );
});

test("a search that has read its share answers with what it has, and goes on from there", async ({
  berth,
}) => {
  await berth.template();
  await berth.template("vm", { sandboxClass: "microvm" });
  await Promise.all(names("a", 1001).map((name) => berth.actor(name)));
  await berth.actor("z", { template: "vm" });
  const request = { sandboxClass: "microvm" };
  expect(await berth.client.survey.findActors(request)).toMatchObject({
    actors: [],
    nextPageToken: expect.stringMatching(/./),
  });
  expect(await actorsFound(berth, request)).toEqual(["default/z"]);
});

test("a search reads a bounded number of atespaces at a time, and misses none", async ({ berth }) => {
  await berth.template();
  const atespaces = names("t", 70).sort();
  await Promise.all(atespaces.map((name) => berth.atespace(name)));
  const paths = atespaces.map((name) => `${name}/0`);
  await Promise.all(paths.map((path) => berth.actor(path)));
  const request = { state: ActorState.SUSPENDED };
  expect((await berth.client.survey.findActors(request)).actors).toHaveLength(64);
  expect(await actorsFound(berth, request)).toEqual(paths);
});

test("a second server answers with what the first has just done, and counts its placements too", async ({
  berth,
  database,
}) => {
  await berth.restart(BRISK);
  const other = await startBerth({ db: database.location, ...BRISK });
  const totals = async (server) => {
    const { activity } = await server.client.survey.summarizeFleet({});
    return ["placements", "refusals"].map((kind) => activity.reduce((sum, step) => sum + step[kind], 0));
  };
  await berth.template();
  await berth.registeredWorker("w1", { actors: 2 });
  expect(await workersFound(other, {})).toEqual(["w1"]);
  await other.runningActor("a1");
  await berth.runningActor("a2");
  expect(await actorCounts(other)).toEqual({ default: { RUNNING: 2, waiting: 0 } });
  await expect(berth.runningActor("a3")).rejects.toThrow("0 of 1 workers fit");
  await expect
    .poll(() => Promise.all([berth, other].map(totals)))
    .toEqual([
      [2, 1],
      [2, 1],
    ]);
});
