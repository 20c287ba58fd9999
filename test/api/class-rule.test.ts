import { describe, expect } from "vitest";
import { ActorState, WorkerState } from "../../src/index.js";
import { test } from "../support/berth.js";
import { hostOf, names, resources } from "../support/driver.js";
import { invalidFields, outcome, refusal, tally } from "../support/refusals.js";

const MISMATCH = {
  code: "FailedPrecondition",
  reason: "SANDBOX_CLASS_MISMATCH",
  message: expect.stringMatching(/gvisor.*microvm|microvm.*gvisor/),
};

const classOf = (worker) => worker.status.defaultRuntime?.sandboxClass;

function runtime(schemaVersion, keys = [], sandboxClass = "gvisor") {
  return { sandboxClass, version: { schemaVersion, attributes: keys.map((key) => ({ key, value: "1" })) } };
}

async function report(berth, fields) {
  const request = {
    worker: { name: "w1" },
    capacity: { actors: 4 },
    defaultRuntime: runtime("v1"),
    ...fields,
  };
  return (await berth.workerService.registerWorker(request)).worker;
}

test("a report for an unknown worker is NOT_FOUND, and creates none", async ({ berth }) => {
  expect((await berth.withoutWrites(() => refusal(berth.register("w1")))).code).toBe("NotFound");
});

test("a class is any DNS label, and one pool may hold several", async ({ berth }) => {
  for (const sandboxClass of ["kata-3", "constructor"]) {
    expect(classOf(await berth.registeredWorker(sandboxClass, { sandboxClass, pool: "mixed" }))).toBe(
      sandboxClass,
    );
  }
});

test("a list of classes binds workers and templates alike", async ({ berth }) => {
  await berth.restart({ sandboxClasses: ["gvisor", "microvm"] });
  await berth.worker("w1");
  const misspelt = { sandboxClass: "gvsior" };
  expect(await invalidFields(berth.register("w1", misspelt))).toEqual(["default_runtime.sandbox_class"]);
  expect(await invalidFields(berth.template("web", misspelt))).toEqual([
    "actor_template.sandbox_config.sandbox_class",
  ]);
  expect((await refusal(berth.register("w1", misspelt))).message).toMatch(/gvisor.*microvm/);

  await berth.register("w1", { sandboxClass: "microvm" });
  await berth.template("web", { sandboxClass: "microvm" });
  expect(hostOf(await berth.runningActor("a1"))).toBe("w1");
});

describe("the first accepted report fixes the class", () => {
  test("a second report of another class names both, and changes nothing", async ({ berth }) => {
    const before = await berth.registeredWorker("w1", { sandboxClass: "gvisor" });
    const second = () => refusal(berth.register("w1", { sandboxClass: "microvm", actors: 99 }));
    expect(await berth.withoutWrites(second)).toMatchObject(MISMATCH);
    expect(await berth.getWorker("w1")).toEqual(before);
  });

  test.for([
    ["a restart of the server", (berth) => berth.restart()],
    ["a restart of the worker", (berth) => berth.updateWorker("w1", { epoch: 2n })],
    ["a report of no slots", (berth) => berth.register("w1", { actors: 0 })],
    [
      "an update that claims another class",
      (berth) =>
        berth.updateWorker("w1", {
          status: { defaultRuntime: { sandboxClass: "microvm" } },
        }),
    ],
  ])("it holds after %s", async ([, event], { berth }) => {
    await berth.registeredWorker("w1", { sandboxClass: "gvisor", epoch: 1n });
    await event(berth);
    expect(await refusal(berth.register("w1", { sandboxClass: "microvm" }))).toMatchObject(MISMATCH);
    expect(classOf(await berth.getWorker("w1"))).toBe("gvisor");
  });

  test("a restorable runtime of another class is refused, first report or not, and fixes nothing", async ({
    berth,
  }) => {
    await berth.worker("w1");
    const mixed = (own, other) => {
      const fields = {
        defaultRuntime: runtime("v1", [], own),
        restorableRuntimes: [runtime("v0", [], own), runtime("v0", [], other)],
      };
      return berth.withoutWrites(() => refusal(report(berth, fields)));
    };
    expect(await mixed("gvisor", "microvm")).toMatchObject(MISMATCH);
    expect(classOf(await berth.register("w1", { sandboxClass: "microvm" }))).toBe("microvm");
    expect(await mixed("microvm", "gvisor")).toMatchObject(MISMATCH);
  });

  test("of racing first reports of different classes, exactly one wins", async ({ berth }) => {
    const races = names("w", 20).map(async (name, index) => {
      const classes = index % 2 ? ["gvisor", "microvm"] : ["microvm", "gvisor"];
      await berth.worker(name);
      const outcomes = await Promise.all(
        classes.map((sandboxClass) => outcome(berth.register(name, { sandboxClass }))),
      );
      expect(tally(outcomes)).toEqual({ OK: 1, SANDBOX_CLASS_MISMATCH: 1 });
      expect(classOf(await berth.getWorker(name))).toBe(classes[outcomes.indexOf("OK")]);
    });
    await Promise.all(races);
  });

  test("a new worker of the same name may have another class, and takes only its actors", async ({
    berth,
  }) => {
    await berth.registeredWorker("w1", { sandboxClass: "gvisor" });
    await berth.template("web", { sandboxClass: "gvisor" });
    await berth.runningActor("a1");
    await berth.control.deleteWorker({ worker: { name: "w1" } });
    expect(classOf(await berth.registeredWorker("w1", { sandboxClass: "microvm" }))).toBe("microvm");
    expect(await outcome(berth.runningActor("a2"))).toBe("NO_MATCHING_WORKER");
  });
});

describe("a later report of the same class", () => {
  test("replaces capacity and runtimes together, with attributes sorted", async ({ berth }) => {
    await berth.worker("w1");
    const capacity = { actors: 4, resources: resources({ cpu: "4", memory: "8Gi" }) };
    const first = await report(berth, { capacity, restorableRuntimes: [runtime("v0", ["z", "y"])] });
    expect(first.status).toMatchObject({ capacity, restorableRuntimes: [runtime("v0", ["y", "z"])] });

    const smaller = { actors: 2, resources: resources({ cpu: "2" }) };
    const second = await report(berth, { capacity: smaller, defaultRuntime: runtime("v2", ["b", "a", "B"]) });
    expect(second.status).toMatchObject({
      capacity: smaller,
      defaultRuntime: runtime("v2", ["B", "a", "b"]),
      restorableRuntimes: [],
    });
    expect(second.metadata.version).toBe(first.metadata.version + 1n);
    expect(await berth.getWorker("w1")).toEqual(second);
  });

  test("writes nothing if it says the same, in whatever order of attributes", async ({ berth }) => {
    await berth.worker("w1");
    const first = await report(berth, { defaultRuntime: runtime("v1", ["a", "b"]) });
    const again = await berth.withoutWrites(() =>
      report(berth, { defaultRuntime: runtime("v1", ["b", "a"]) }),
    );
    expect(again).toEqual(first);
  });

  test("leaves the state alone", async ({ berth }) => {
    await berth.registeredWorker("w1");
    await berth.control.markWorkerUnavailable({ worker: { name: "w1" } });
    expect((await berth.register("w1", { actors: 8 })).status.state).toBe(WorkerState.UNAVAILABLE);
  });

  test("evicts no one when capacity falls below what is allocated", async ({ berth }) => {
    await berth.registeredWorker("w1", { actors: 2 });
    await berth.template();
    await Promise.all([berth.runningActor("a1"), berth.runningActor("a2")]);
    expect((await berth.register("w1", { actors: 1 })).status.allocated.actors).toBe(2);
    expect((await berth.getActor("a2")).status.state).toBe(ActorState.RUNNING);

    await berth.suspend("a1");
    expect(await outcome(berth.resume("a1"))).toBe("FLEET_FULL");
    await berth.suspend("a2");
    expect(await outcome(berth.resume("a1"))).toBe("OK");
  });
});
