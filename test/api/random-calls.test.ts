import fc from "fast-check";
import { expect } from "vitest";
import { ActorState, WorkerState } from "../../src/index.js";
import { test } from "../support/berth.js";
import { hostOf, names, ref } from "../support/driver.js";
import { outcome } from "../support/refusals.js";

/** Change it to explore other histories. A failure prints the last calls before it. */
const SEED = 20_240_611;

const TEMPLATES = {
  plain: { sandboxClass: "gvisor", millicpu: 0 },
  large: { sandboxClass: "gvisor", millicpu: 700 },
  zoned: { sandboxClass: "gvisor", millicpu: 300, zone: "a" },
  vm: { sandboxClass: "microvm", millicpu: 300 },
};

/** The contract as plain scans. It leaves the choice among eligible workers to the server. */
class Model {
  workers = new Map();
  actors = new Map();

  hosted(worker) {
    return [...this.actors.values()].filter(({ host }) => host === worker);
  }

  crash(worker) {
    for (const actor of this.hosted(worker)) Object.assign(actor, { state: "CRASHED", host: undefined });
  }

  matching({ sandboxClass, zone }) {
    return [...this.workers.values()].filter(
      (w) => w.sandboxClass === sandboxClass && w.state === "ACTIVE" && (!zone || w.zone === zone),
    );
  }

  eligible(template) {
    return this.matching(template).filter(({ name, slots, millicpu }) => {
      const hosted = this.hosted(name);
      const booked = hosted.reduce((sum, actor) => sum + actor.template.millicpu, 0);
      return hosted.length < slots && (template.millicpu === 0 || booked + template.millicpu <= millicpu);
    });
  }
}

/** Each makes one call, and gives it with the outcome that the model expects and its effect on success. */
const STEPS = {
  createWorker: ({ berth, model, worker, workerName: name }) => ({
    call: berth.worker(name, { epoch: 1n }),
    refusal: worker && "ALREADY_EXISTS",
    effect: () => model.workers.set(name, { name, state: "ACTIVE", epoch: 1n }),
  }),
  register: ({ berth, worker, workerName, sandboxClass, slots, millicpu }) => ({
    call: berth.register(workerName, { sandboxClass, actors: slots, cpu: `${millicpu}m` }),
    refusal: worker
      ? (worker.sandboxClass ?? sandboxClass) !== sandboxClass && "SANDBOX_CLASS_MISMATCH"
      : "NOT_FOUND",
    effect: () => Object.assign(worker, { sandboxClass, slots, millicpu }),
  }),
  label: ({ berth, worker, workerName, zone }) => ({
    call: berth.updateWorker(workerName, { labels: { zone } }),
    refusal: !worker && "NOT_FOUND",
    effect: () => (worker.zone = zone),
  }),
  raiseEpoch: ({ berth, model, worker, workerName }) => ({
    call: berth.updateWorker(workerName, { epoch: (worker?.epoch ?? 0n) + 1n }),
    refusal: !worker && "NOT_FOUND",
    effect: () => {
      worker.epoch++;
      model.crash(workerName);
    },
  }),
  setState: ({ berth, worker, workerName, change: [method, state] }) => ({
    call: berth.control[method]({ worker: { name: workerName } }),
    refusal: worker ? worker.state === "DRAINING" && state !== "DRAINING" && "WORKER_DRAINING" : "NOT_FOUND",
    effect: () => (worker.state = state),
  }),
  deleteWorker: ({ berth, model, worker, workerName }) => ({
    call: berth.control.deleteWorker({ worker: { name: workerName } }),
    refusal: !worker && "NOT_FOUND",
    effect: () => {
      model.workers.delete(workerName);
      model.crash(workerName);
    },
  }),
  createActor: ({ berth, model, actor, actorName: name, template }) => ({
    call: berth.actor(name, { template }),
    refusal: actor && "ALREADY_EXISTS",
    effect: () => model.actors.set(name, { state: "SUSPENDED", template: TEMPLATES[template] }),
  }),
  resume: ({ berth, model, actor, actorName }) => {
    const call = berth.resume(actorName);
    if (!actor) return { call, refusal: "NOT_FOUND" };
    if (actor.state !== "SUSPENDED")
      return { call, refusal: actor.state === "CRASHED" && "WRONG_ACTOR_STATE" };
    const eligible = model.eligible(actor.template).map(({ name }) => name);
    const shortage = model.matching(actor.template).length > 0 ? "FLEET_FULL" : "NO_MATCHING_WORKER";
    const effect = (placed) => {
      expect(eligible).toContain(hostOf(placed));
      Object.assign(actor, { state: "RUNNING", host: hostOf(placed) });
    };
    return { call, refusal: eligible.length === 0 && shortage, effect };
  },
  stop: ({ berth, actor, actorName, verb: [method, barred] }) => ({
    call: berth.control[method]({ actor: ref(actorName) }),
    refusal: actor ? actor.state === barred && "WRONG_ACTOR_STATE" : "NOT_FOUND",
    effect: () => Object.assign(actor, { state: "SUSPENDED", host: undefined }),
  }),
  deleteActor: ({ berth, model, actor, actorName, anyState }) => ({
    call: berth.control.deleteActor({ actor: ref(actorName), anyState }),
    refusal: actor ? actor.state === "RUNNING" && !anyState && "WRONG_ACTOR_STATE" : "NOT_FOUND",
    effect: () => model.actors.delete(actorName),
  }),
};

const WEIGHTS = {
  createWorker: 4,
  register: 6,
  label: 2,
  raiseEpoch: 1,
  setState: 2,
  deleteWorker: 1,
  createActor: 5,
  resume: 14,
  stop: 4,
  deleteActor: 1,
};

const anyStep = fc.record({
  step: fc.constantFrom(...Object.entries(WEIGHTS).flatMap(([step, weight]) => Array(weight).fill(step))),
  workerName: fc.constantFrom(...names("w", 3)),
  actorName: fc.constantFrom(...names("a", 8)),
  template: fc.constantFrom(...Object.keys(TEMPLATES)),
  sandboxClass: fc.constantFrom("gvisor", "gvisor", "microvm"),
  slots: fc.integer({ min: 0, max: 3 }),
  millicpu: fc.constantFrom(300, 1000, 1400),
  zone: fc.constantFrom("a", "b"),
  change: fc.constantFrom(
    ...Array(3).fill(["markWorkerAvailable", "ACTIVE"]),
    ["markWorkerUnavailable", "UNAVAILABLE"],
    ["drainWorker", "DRAINING"],
  ),
  verb: fc.constantFrom(["suspendActor", "CRASHED"], ["pauseActor", "CRASHED"], ["revertActor", "SUSPENDED"]),
  anyState: fc.boolean(),
});

async function expectAgreement(berth, model) {
  const [{ workers }, { actors }] = await Promise.all([
    berth.control.listWorkers({}),
    berth.control.listActors({}),
    berth.checkLedger(),
  ]);
  expect(
    workers.map(({ metadata, status }) => [
      metadata.name,
      WorkerState[status.state],
      status.defaultRuntime?.sandboxClass,
      status.allocated?.actors ?? 0,
    ]),
  ).toEqual(
    [...model.workers].map(([name, w]) => [name, w.state, w.sandboxClass, model.hosted(name).length]).sort(),
  );
  expect(actors.map((actor) => [actor.metadata.name, ActorState[actor.status.state], hostOf(actor)])).toEqual(
    [...model.actors].map(([name, { state, host }]) => [name, state, host]).sort(),
  );
}

test.for([
  ["spread", SEED],
  ["pack", SEED + 1],
])(
  "with %s, random calls agree with the model and keep the ledger sound",
  async ([placement, seed], { berth }) => {
    await berth.restart({ placement });
    for (const [name, { sandboxClass, millicpu, zone }] of Object.entries(TEMPLATES)) {
      await berth.template(name, {
        sandboxClass,
        cpu: millicpu ? `${millicpu}m` : undefined,
        selector: zone && { zone },
      });
    }

    const model = new Model();
    const history = [];
    const seen = new Set();
    for (const [index, input] of fc.sample(anyStep, { seed, numRuns: 400, unbiased: true }).entries()) {
      const [worker, actor] = [model.workers.get(input.workerName), model.actors.get(input.actorName)];
      const { call, refusal, effect } = STEPS[input.step]({ berth, model, worker, actor, ...input });
      const result = await outcome(call);
      history.push(JSON.stringify(input));
      expect(result, history.slice(-10).join("\n")).toBe(refusal || "OK");
      if (!refusal) effect?.(await call);
      seen.add(`${input.step} ${result}`);
      if (index % 20 === 19) await expectAgreement(berth, model);
      if (index === 200) await berth.restart();
    }

    // A history that never got this far would agree with any server.
    const resumes = ["OK", "FLEET_FULL", "NO_MATCHING_WORKER", "WRONG_ACTOR_STATE"].map(
      (result) => `resume ${result}`,
    );
    expect([...seen]).toEqual(expect.arrayContaining([...resumes, "register SANDBOX_CLASS_MISMATCH"]));
  },
);
