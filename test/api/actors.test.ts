import { randomUUID } from "node:crypto";
import { describe, expect } from "vitest";
import { ActorState, ConditionStatus } from "../../src/index.js";
import { test } from "../support/berth.js";
import { hostOf, ref } from "../support/driver.js";
import { outcome, refusal, tally } from "../support/refusals.js";

const A1 = { actor: ref("a1") };

/** Actor a1 in the given state, and worker w1. */
async function prepare(berth, state) {
  await Promise.all([berth.registeredWorker("w1", { epoch: 1n }), berth.template()]);
  await berth.actor("a1");
  if (state !== "SUSPENDED") await berth.resume("a1");
  if (state === "CRASHED") await berth.updateWorker("w1", { epoch: 2n });
  const actor = await berth.getActor("a1");
  expect(ActorState[actor.status.state]).toBe(state);
  return actor;
}

describe("the lifecycle on a placement-only worker", () => {
  test.for([
    ["resumeActor", "SUSPENDED", "RUNNING"],
    ["suspendActor", "RUNNING", "SUSPENDED"],
    ["pauseActor", "RUNNING", "SUSPENDED"],
    ["revertActor", "RUNNING", "SUSPENDED"],
    ["revertActor", "CRASHED", "SUSPENDED"],
  ])("%s takes an actor from %s to %s", async ([method, from, to], { berth }) => {
    const before = await prepare(berth, from);
    const { actor } = await berth.control[method](A1);
    expect(actor.status).toMatchObject({ state: ActorState[to], snapshots: [] });
    expect(actor.status.crash).toBeUndefined();
    expect(actor.metadata.version).toBe(before.metadata.version + 1n);
    expect(hostOf(actor)).toBe(to === "RUNNING" ? "w1" : undefined);
    expect(await berth.assignments("w1")).toHaveLength(to === "RUNNING" ? 1 : 0);
    expect(await berth.getActor("a1")).toEqual(actor);
  });

  test.for([
    ["resumeActor", "RUNNING"],
    ["suspendActor", "SUSPENDED"],
    ["pauseActor", "SUSPENDED"],
  ])("%s of an actor that is %s succeeds, and writes nothing", async ([method, state], { berth }) => {
    const before = await prepare(berth, state);
    expect((await berth.withoutWrites(() => berth.control[method](A1))).actor).toEqual(before);
  });

  test.for([
    ["revertActor", "SUSPENDED"],
    ["deleteActor", "RUNNING"],
    ["resumeActor", "CRASHED"],
    ["suspendActor", "CRASHED"],
    ["pauseActor", "CRASHED"],
  ])("%s of an actor that is %s is refused", async ([method, state], { berth }) => {
    await prepare(berth, state);
    expect(await berth.withoutWrites(() => refusal(berth.control[method](A1)))).toMatchObject({
      code: "FailedPrecondition",
      reason: "WRONG_ACTOR_STATE",
      message: expect.stringContaining(state),
    });
  });

  test.for([
    ["SUSPENDED", false],
    ["CRASHED", false],
    ["SUSPENDED", true],
    ["CRASHED", true],
    ["RUNNING", true],
  ])("an actor that is %s is deleted with any_state %s", async ([state, anyState], { berth }) => {
    const { uid } = (await prepare(berth, state)).metadata;
    expect((await berth.control.deleteActor({ ...A1, anyState })).metadata.uid).toBe(uid);
    expect(await outcome(berth.getActor("a1"))).toBe("NOT_FOUND");
    expect(await berth.assignments("w1")).toEqual([]);
  });

  test.for(["resumeActor", "suspendActor", "pauseActor", "revertActor"])(
    "%s of an unknown actor is NOT_FOUND",
    async (method, { shared }) => {
      expect((await refusal(shared.control[method](A1))).code).toBe("NotFound");
    },
  );

  test("of many resumes at once, one reports `resumed`, and one slot is booked", async ({ berth }) => {
    await prepare(berth, "SUSPENDED");
    const answers = await Promise.all(Array.from({ length: 8 }, () => berth.control.resumeActor(A1)));
    expect(tally(answers.map(({ resumed }) => resumed))).toEqual({ true: 1, false: 7 });
    expect(await berth.assignments("w1")).toHaveLength(1);
  });

  test("a placed actor says where it is, and never claims to be ready", async ({ berth }) => {
    const spec = {
      workerNamespace: "ns",
      workerPool: "pool",
      workerPod: "pod",
      workerPodUid: randomUUID(),
      nodeName: "node",
    };
    await berth.control.createWorker({
      worker: { metadata: { name: "w1" }, ...spec, ips: ["10.0.0.1"], epoch: 4n },
    });
    await Promise.all([berth.register("w1"), berth.template()]);
    expect((await berth.runningActor("a1")).status).toMatchObject({
      workerAssignment: {
        ...spec,
        worker: { name: "w1" },
        workerPodIps: ["10.0.0.1"],
        workerEpoch: 4n,
        sandboxRuntime: { sandboxClass: "gvisor" },
      },
      conditions: [{ type: "Ready", status: ConditionStatus.UNKNOWN, reason: "NoAgent" }],
    });
  });
});

test("a new actor is SUSPENDED whatever status it is sent with", async ({ berth }) => {
  await berth.template();
  const status = { state: ActorState.RUNNING, workerAssignment: { worker: { name: "w1" } }, snapshots: [{}] };
  const actor = await berth.control.createActor({
    actor: { metadata: ref("a1"), actorTemplate: ref("web"), status },
  });
  expect(actor.status).toMatchObject({ state: ActorState.SUSPENDED, snapshots: [] });
  expect(hostOf(actor)).toBeUndefined();
});

test("actors of one name in two atespaces are two actors", async ({ berth }) => {
  await prepare(berth, "RUNNING");
  await berth.atespace("team");
  await berth.runningActor("team/a1");
  await berth.suspend("a1");
  expect(await berth.assignments("w1")).toMatchObject([{ actor: ref("team/a1") }]);
});

describe("UpdateActor", () => {
  async function update(berth, changes) {
    const { metadata, actorTemplate } = await berth.getActor("a1");
    return berth.control.updateActor({ actor: { metadata, actorTemplate, ...changes } });
  }

  test("a new selector counts from the next resume", async ({ berth }) => {
    const before = await prepare(berth, "RUNNING");
    await berth.registeredWorker("w2", { labels: { tier: "b" } });
    const after = await update(berth, { workerSelector: { matchLabels: { tier: "b" } } });
    expect(after.status).toEqual(before.status);
    await berth.suspend("a1");
    expect(hostOf(await berth.resume("a1"))).toBe("w2");
  });

  test("a new template takes over the actor's size, and frees the old one for deletion", async ({
    berth,
  }) => {
    await prepare(berth, "SUSPENDED");
    await berth.template("large", { cpu: "1" });
    await update(berth, { actorTemplate: ref("large") });
    expect(await outcome(berth.resume("a1"))).toBe("FLEET_FULL");
    const remove = (name) => outcome(berth.control.deleteActorTemplate({ actorTemplate: ref(name) }));
    expect([await remove("web"), await remove("large")]).toEqual(["OK", "TEMPLATE_IN_USE"]);
  });

  test.for([
    ["while RUNNING", "RUNNING", {}, "WRONG_ACTOR_STATE"],
    ["while CRASHED", "CRASHED", {}, "WRONG_ACTOR_STATE"],
    [
      "to another class",
      "SUSPENDED",
      { sandboxConfig: { sandboxClass: "microvm" } },
      "TEMPLATE_INCOMPATIBLE",
    ],
    ["to one that is missing", "SUSPENDED", { metadata: ref("elsewhere") }, "TEMPLATE_MISSING"],
  ])("the template cannot change %s", async ([, state, fields, reason], { berth }) => {
    await prepare(berth, state);
    const actorTemplate = { metadata: ref("next"), sandboxConfig: { sandboxClass: "gvisor" }, ...fields };
    await berth.control.createActorTemplate({ actorTemplate });
    const refused = await berth.withoutWrites(() => refusal(update(berth, { actorTemplate: ref("next") })));
    expect(refused).toMatchObject({ code: "FailedPrecondition", reason });
  });
});

test("RequestActorSuspend works only for the host, with the actor's uid", async ({ berth }) => {
  const { uid } = (await prepare(berth, "RUNNING")).metadata;
  await berth.registeredWorker("w2");
  const ask = (name, actorUid) =>
    berth.workerService.requestActorSuspend({ worker: { name }, ...A1, actorUid });
  await berth.withoutWrites(async () => {
    for (const [worker, actorUid] of [
      ["w2", uid],
      ["ghost", uid],
      ["w1", randomUUID()],
    ]) {
      expect((await refusal(ask(worker, actorUid))).code).toBe("NotFound");
    }
  });
  expect((await ask("w1", uid)).actor.status.state).toBe(ActorState.SUSPENDED);
  expect(await berth.assignments("w1")).toEqual([]);
});
