import { type ActorTraits, startSeeded } from "../bulk.js";
import type { Case, Contender, Schedule } from "../case.js";
import { Churn, churn, indexes, takeAny } from "../churn.js";
import { finish, timeInTurn } from "../compare.js";
import { expectFleetFull } from "../lifecycle.js";
import { actorName } from "../names.js";
import { method, ratesTable, ratioAtLeast, under } from "../report.js";
import { isUsable, WORKER_CPUS, WORKER_SLOTS, workerName, type WorkerTraits } from "../seed.js";

const WORKERS = 100_000;
const BASELINE_WORKERS = 1_000;
/** Ten for each worker, so that every kind of actor is spread over the whole table. */
const ACTORS = 10 * WORKERS;
/** Few enough to leave the baseline's fleet all but idle. */
const RUNNING = 1_000;
const WORKERS_PER_RARE = 1_000;
const ACTOR_SIZES = 32;
const RATIO_MIN = 0.7;
const RESIDENT_MEGABYTES_MAX = 1000;

const isRare = (worker: number): boolean => worker % WORKERS_PER_RARE === 0;
const cpusOf = (worker: number): number => WORKER_CPUS / 2 ** (worker % 5);
const slotsOf = (worker: number): number => (isRare(worker) ? WORKER_SLOTS : 1);
/** In halves of a cpu. */
const sizeOf = (actor: number): number => 1 + (Math.floor(actor / 10) % ACTOR_SIZES);
const pinOf = (actor: number): number => Math.floor(actor / 10);

/** Actors that ask more of a worker than the plain ones do. */
interface Kind {
  readonly label: string;
  readonly has: (actor: number) => boolean;
  readonly traits: (actor: number) => ActorTraits;
  readonly suits: (actor: number, worker: number) => boolean;
}

const KINDS: readonly Kind[] = [
  {
    label: "mixed sizes",
    has: (actor) => actor % 10 === 1,
    traits: (actor) => ({ template: `size-${sizeOf(actor)}` }),
    suits: (actor, worker) => sizeOf(actor) / 2 <= cpusOf(worker),
  },
  {
    label: "a rare selector",
    has: (actor) => actor % 10 === 2,
    traits: () => ({ selector: { rare: "yes" } }),
    suits: (_, worker) => isRare(worker),
  },
  {
    label: "unique labels",
    has: (actor) => actor % 10 === 3 && isUsable(pinOf(actor)),
    traits: (actor) => ({ selector: { host: workerName(pinOf(actor)) } }),
    suits: (actor, worker) => worker === pinOf(actor),
  },
];

const kindOf = (actor: number): Kind | undefined => KINDS.find(({ has }) => has(actor));

const contents = {
  workers: WORKERS,
  actors: ACTORS,
  workerTraits: (worker: number): WorkerTraits => ({
    slots: slotsOf(worker),
    cpus: cpusOf(worker),
    labels: { host: workerName(worker), ...(isRare(worker) && { rare: "yes" }) },
  }),
  actorTraits: (actor: number) => kindOf(actor)?.traits(actor),
  templates: indexes(ACTOR_SIZES).map((index) => ({
    name: `size-${index + 1}`,
    cpu: `${(index + 1) * 500}m`,
    memory: `${index + 1}Gi`,
  })),
};

export const scale: Case = {
  name: "scale",
  summary: "resume and suspend among 100,000 workers, idle, choosy and full, beside 1,000 idle workers",
  run,
};

async function run(schedule: Schedule): Promise<string[]> {
  const [server, baseline] = await Promise.all([
    startSeeded(contents),
    churn({ workers: BASELINE_WORKERS, actors: ACTORS, running: RUNNING }, { label: "1,000 idle workers" }),
  ]);
  const { connection } = server;
  const lines = [method(schedule)];
  const side = (label: string, load: Churn, running: number): Contender => ({
    label,
    server,
    prepare: () => load.settle(connection, running),
    call: () => load.call(connection),
    audit: () => load.audit(connection, contents),
  });

  /** Leaves the fleet empty, since an actor that selects one worker needs that worker's only slot. */
  async function onIdleFleet(label: string, load: Churn): Promise<void> {
    const [small, large] = await timeInTurn([baseline, side(label, load, RUNNING)], schedule);
    await load.settle(connection, 0);
    lines.push(...ratesTable([large, small]), ratioAtLeast(label, large, small, RATIO_MIN));
    lines.push(under("memory", large.residentMegabytes, RESIDENT_MEGABYTES_MAX, "MB"), "");
  }
  const plain = new Churn(indexes(ACTORS).filter((actor) => !kindOf(actor)));
  await onIdleFleet("100,000 workers", plain);
  for (const kind of KINDS) await onIdleFleet(kind.label, churnOf(kind));

  const slots = indexes(WORKERS).reduce((sum, worker) => sum + (isUsable(worker) ? slotsOf(worker) : 0), 0);
  const nearlyFull = side("99% full", plain, Math.ceil(slots * 0.99));
  async function refuse(): Promise<void> {
    const actor = takeAny(plain.suspended);
    await expectFleetFull(connection, actor);
    plain.suspended.push(actor);
  }
  const full = { ...side("refusals when full", plain, slots), call: refuse };
  const [small, placed, refused] = await timeInTurn([baseline, nearlyFull, full], schedule);
  return [
    ...lines,
    ...ratesTable([refused, placed, small]),
    ratioAtLeast(placed.label, placed, small, RATIO_MIN),
    ratioAtLeast("refusals over placements", refused, placed, 1),
    under("memory", refused.residentMegabytes, RESIDENT_MEGABYTES_MAX, "MB"),
    ...(await finish(full, baseline)),
  ];
}

function churnOf({ label, has, suits }: Kind): Churn {
  return new Churn(indexes(ACTORS).filter(has), (actor, worker) => {
    if (!suits(actor, worker))
      throw new Error(`with ${label}, ${actorName(actor)} was placed on ${workerName(worker)}`);
  });
}
