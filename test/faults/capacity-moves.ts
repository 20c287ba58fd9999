import { EvacuationState, type WarmPool } from "../../src/index.js";
import {
  ACTORS,
  actorIn,
  AGENTS,
  type Move,
  ref,
  SPARE,
  type Turn,
  workerIn,
  workerSpec,
} from "./workload.js";

const POOL = "warm";
/** Not the spare worker's class, so that evacuees do not compete with members. */
const POOL_TEMPLATE = "microvm";
const POOL_SIZE_MAX = 2;
/** Few, so that claims are repeated, and race on different replicas. */
const CLAIM_IDS = ["c0", "c1", "c2"];
/** The first wait runs out, and the second ends with the caller hanging up. */
const QUEUE_SECONDS = [1, 3600];
const HANG_UP_MS = 2500;
/** Only actors on workers with agents can be resized, since the other workers report no cpu. */
const RESIZABLE = ACTORS.filter((name) => Object.values(AGENTS).includes(name.split("-")[0]!));

/** What operators do with a live fleet. */
export const CAPACITY_MOVES: Record<string, Move> = {
  "wait for room": { weight: 3, play: queue },
  resize: { weight: 4, play: resize },
  "create or scale the pool": { weight: 2, play: sizePool },
  "delete the pool": { weight: 1, play: deletePool },
  "claim twice": { weight: 4, play: claimTwice },
  "close a worker for a moment": { weight: 1, play: closeAndOpen },
  "evacuate the spare worker": { weight: 1, play: cycleSpare },
};

function queue({ random, call }: Turn) {
  const subject = random.pick(ACTORS);
  const request = { actor: ref(subject), queueSeconds: random.pick(QUEUE_SECONDS) };
  return call({ verb: "ResumeActor, queued", subject, hangUpMs: HANG_UP_MS }, ({ control }) =>
    control.resumeActor(request, { signal: AbortSignal.timeout(HANG_UP_MS) }).then(actorIn),
  );
}

function resize({ random, call }: Turn) {
  const subject = random.pick(RESIZABLE);
  const resources = { limits: [{ name: "cpu", quantity: String(1 + random.below(2)) }] };
  return call({ verb: "ResizeActor", subject }, ({ capacity }) =>
    capacity.resizeActor({ actor: ref(subject), resources }).then(actorIn),
  );
}

async function sizePool({ random, call }: Turn) {
  const size = random.below(POOL_SIZE_MAX + 1);
  const scaled = await call({ verb: "ScaleWarmPool", subject: POOL, effect: "stops" }, ({ warmPools }) =>
    warmPools.scaleWarmPool({ warmPool: ref(POOL), size }).then(poolIn),
  );
  if (scaled) return;
  const warmPool = { metadata: ref(POOL), actorTemplate: ref(POOL_TEMPLATE), size: size || 1 };
  await call({ verb: "CreateWarmPool", subject: POOL }, ({ warmPools }) =>
    warmPools.createWarmPool({ warmPool }).then(poolIn),
  );
}

async function deletePool(turn: Turn) {
  await turn.call({ verb: "DeleteWarmPool", subject: POOL, effect: "deletes" }, ({ warmPools }) =>
    warmPools.deleteWarmPool({ warmPool: ref(POOL) }).then(poolIn),
  );
  await sizePool(turn);
}

/** Half of the actors are given up again, which frees the id for another. */
async function claimTwice({ random, call }: Turn) {
  const claimId = random.pick(CLAIM_IDS);
  const claim = () =>
    call({ verb: "ClaimActor", subject: POOL, claimId }, ({ warmPools }) =>
      warmPools.claimActor({ warmPool: ref(POOL), id: claimId }).then(actorIn),
    );
  const subject = (await Promise.all([claim(), claim()])).find(Boolean)?.metadata!.name;
  if (!subject || random.next() < 0.5) return;
  await call({ verb: "DeleteActor", subject, effect: "deletes" }, ({ control }) =>
    control.deleteActor({ actor: ref(subject), anyState: true }),
  );
}

/** Taints or cordons a worker. Then it lifts both, since a fault may have kept an earlier move from lifting its own. */
async function closeAndOpen({ random, call }: Turn) {
  const subject = random.pick(Object.keys(AGENTS));
  const worker = { name: subject };
  const taint = (change: object) =>
    call({ verb: "TaintWorker", subject }, ({ capacity }) =>
      capacity.taintWorker({ worker, ...change }).then(workerIn),
    );
  if (random.next() < 0.5) await taint({ add: [{ key: "closed", value: "yes" }] });
  else
    await call({ verb: "CordonWorker", subject }, ({ capacity }) =>
      capacity.cordonWorker({ worker }).then(workerIn),
    );
  await call({ verb: "UncordonWorker", subject }, ({ capacity }) =>
    capacity.uncordonWorker({ worker }).then(workerIn),
  );
  await taint({ remove: ["closed"] });
}

/** Takes the spare worker one step round its life: it is created, gets actors, is evacuated, and is deleted. */
async function cycleSpare({ call }: Turn) {
  const subject = SPARE.name;
  const worker = { name: subject };
  const found = await call({ verb: "GetWorker", subject }, ({ control }) => control.getWorker({ worker }));
  if (!found) {
    await call({ verb: "CreateWorker", subject }, ({ control }) =>
      control.createWorker({ worker: workerSpec(subject) }),
    );
  } else if (found.status!.evacuation?.state === EvacuationState.COMPLETE && !found.status!.allocated) {
    // By uid, so that a call that lands late spares the next worker of that name.
    await call({ verb: "DeleteWorker", subject, effect: "deletes" }, ({ control }) =>
      control.deleteWorker({ worker, options: { uid: found.metadata!.uid } }),
    );
  } else if (found.status!.allocated || found.status!.evacuation) {
    await call({ verb: "EvacuateWorker", subject, effect: "evacuates" }, ({ capacity }) =>
      capacity.evacuateWorker({ worker, timeoutSeconds: 5 }).then(workerIn),
    );
  }
}

function poolIn({ warmPool }: { warmPool?: WarmPool }) {
  return warmPool;
}
