import { Code, ConnectError } from "@connectrpc/connect";
import { vi } from "vitest";
import { actorSpec, anyWorker, type Call, CALLS, templateSpec } from "./calls.js";
import { CAPACITY_CALLS, poolSpec } from "./capacity-calls.js";
import { odds, oneOf, pass, reseed, upTo, weighted } from "./chance.js";
import { brokenRules, looseEnds } from "./checks.js";
import { FAULTS } from "./faults.js";
import { Journal } from "./journal.js";
import { makeRoom, restoreWorkers } from "./operator.js";
import { EXPLAIN, tryAnObstacle } from "./placement-calls.js";
import {
  ACTORS,
  cpus,
  GRACE_MS,
  PLAIN_WORKER,
  POOL_SPECS,
  TAINTS,
  TEMPLATES,
  WORKER_CPUS,
} from "./settings.js";
import { SNAPSHOT_CALLS } from "./snapshot-calls.js";
import { World } from "./world.js";

const START_MS = 1000;
const STEP_MS_MAX = 600;
const HANG_UP_MS_MAX = 300;
/** The longest benching, of some ten grace periods, is the slowest thing to end, and pools refill after it. */
const SETTLE_MS_MAX = 30 * GRACE_MS;
const SETTLE_STEP_MS = 1000;
const PLAIN_REPORT = {
  worker: { name: PLAIN_WORKER },
  capacity: { actors: 1, resources: cpus(WORKER_CPUS) },
  defaultRuntime: { sandboxClass: "gvisor" },
};

/** Runs the world of one seed: `steps` random calls and faults, and then calm until all has settled. */
export async function simulate(seed: number, steps: number): Promise<Journal> {
  vi.useFakeTimers({ now: 0 });
  reseed(seed);
  const journal = new Journal();
  try {
    const world = new World(journal);
    await populate(world);
    await storm(world, steps);
    await settle(world);
  } finally {
    // Every process of the run waits on a timer, so this ends them all.
    vi.clearAllTimers();
    vi.useRealTimers();
  }
  return journal;
}

async function populate(world: World) {
  const { control, workerService, capacity, warmPools } = world.callers.client;
  await advance(world, START_MS);
  async function create() {
    await control.createWorker({ worker: { metadata: { name: PLAIN_WORKER } } });
    if (odds(0.6)) await workerService.registerWorker(PLAIN_REPORT);
    if (odds(0.5)) await capacity.taintWorker({ worker: anyWorker(), add: [oneOf(TAINTS)] });
    if (odds(0.3)) await capacity.cordonWorker({ worker: anyWorker() });
    for (const template of TEMPLATES)
      await control.createActorTemplate({ actorTemplate: templateSpec(template) });
    for (const name of ACTORS) await control.createActor({ actor: actorSpec(name) });
    for (const pool of POOL_SPECS)
      if (odds(0.6)) await warmPools.createWarmPool({ warmPool: poolSpec(pool) });
  }
  await Promise.all([create(), advance(world, START_MS)]);
}

/** Each seed has its own mix, since a rare path is likelier to be taken when other faults keep out of its way. */
async function storm(world: World, steps: number) {
  const faults = FAULTS.filter(() => odds(0.6));
  const calls = [
    ...CALLS,
    EXPLAIN,
    ...(odds(0.6) ? SNAPSHOT_CALLS : []),
    ...(odds(0.75) ? CAPACITY_CALLS.filter(() => odds(0.8)) : []),
  ];
  const faultRate = faults.length > 0 ? oneOf([0.05, 0.15, 0.3]) : 0;
  world.mishapRate = oneOf([0, 0.1, 0.3]);
  world.store.failureRate = oneOf([0, 0.02, 0.1]);
  for (let step = 0; step < steps && world.journal.violations.length === 0; step++) {
    if (odds(faultRate)) {
      const { name, strike } = weighted(faults);
      const victim = strike(world);
      if (victim) world.journal.note(name, victim);
    } else {
      void call(world, (odds(0.3) && tryAnObstacle(world.history)) || weighted(calls));
    }
    // Half the steps come so soon that they race with the one before.
    await advance(world, upTo(odds(0.5) ? STEP_MS_MAX : STEP_MS_MAX / 20));
  }
  world.mishapRate = 0;
  world.store.failureRate = 0;
}

async function call({ callers, history, journal, unanswered }: World, { name, make }: Omit<Call, "weight">) {
  const hangUp = new AbortController();
  if (odds(0.1)) void pass(upTo(HANG_UP_MS_MAX)).then(() => hangUp.abort());
  const pending = { name };
  unanswered.add(pending);
  try {
    const { actor } = await make({ ...callers.client, history, options: { signal: hangUp.signal } });
    journal.note(`${name} succeeded`, actor?.metadata!.name);
    if (actor) history.acknowledged(actor);
  } catch (error) {
    if (error instanceof ConnectError)
      journal.note(`${name} failed`, `${Code[error.code]}: ${error.rawMessage}`);
    else journal.bug(name, error);
  }
  unanswered.delete(pending);
}

/** Calm must last a grace period, so that a moment between two troubles does not pass for it. */
async function settle(world: World) {
  const { journal } = world;
  if (journal.violations.length > 0) return;
  journal.note("the faults stop");
  for (
    let waitedMs = 0, calmMs = 0;
    calmMs < GRACE_MS && journal.violations.length === 0;
    waitedMs += SETTLE_STEP_MS
  ) {
    for (const remedy of [...restoreWorkers(world), ...makeRoom(world)]) void call(world, remedy);
    await advance(world, SETTLE_STEP_MS);
    calmMs += SETTLE_STEP_MS;
    for await (const looseEnd of looseEnds(world)) {
      calmMs = 0;
      if (waitedMs > SETTLE_MS_MAX) journal.violation(`never settled: ${looseEnd}`);
    }
  }
}

async function advance(world: World, milliseconds: number) {
  await vi.advanceTimersByTimeAsync(milliseconds);
  for await (const broken of brokenRules(world)) world.journal.violation(broken);
}
