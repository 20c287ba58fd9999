// Work for hundreds of objects at once. No server is harmed, so no call may fail, and the probes measure the wait.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Strike } from "./round.js";
import type { Traffic } from "./traffic.js";
import { until } from "./until.js";
import { actorIn, actorSpec, CROWD_CLASS, ref, workerIn, workerSpec } from "./workload.js";

const ZONE_AGENTS = 250;
/** The agents share this process with the clients, whose calls would wait behind hundreds of TLS handshakes. */
const AGENTS_STARTED_TOGETHER = 50;
/** Twice as many actors wait, each of a size of its own. */
const QUEUE_SLOTS = 200;
/** Longer than the fault takes, so that nobody leaves the queue unserved. */
const QUEUE_SECONDS = 90;
const WRITERS = 32;
/** Keeps the writers to some hundred calls a second, which the watchers can follow. */
const WRITER_PAUSE_MS = 50;

/** Agents with an actor each fall silent together, and never come back. Their actors must crash, and no others. */
export async function loseZone({ traffic, number }: Strike) {
  const workers = named(`zone-${number}`, ZONE_AGENTS);
  const actors = named(`${CROWD_CLASS}-${number}`, ZONE_AGENTS);
  await createWorkers(traffic, workers);
  const power = new AbortController();
  setMaxListeners(0, power.signal);
  for (let first = 0; first < ZONE_AGENTS; first += AGENTS_STARTED_TOGETHER) {
    const group = workers.slice(first, first + AGENTS_STARTED_TOGETHER);
    await traffic.runAgents(Object.fromEntries(group.map((name) => [name, CROWD_CLASS])), 1, power.signal);
  }
  await createActors(traffic, actors);
  await traffic.callForEach(actors, { verb: "ResumeActor" }, ({ control }, name) =>
    control.resumeActor({ actor: ref(name) }).then(actorIn),
  );

  const lost = { workers, atMs: performance.now() };
  power.abort();
  await until(
    "the zone's actors have crashed",
    () => traffic.actorsThatAre("CRASHED", actors).length === actors.length,
  );
  await remove(traffic, actors, workers);
  return { victims: [], harmless: true, lost };
}

/** One worker registers and takes half of a long queue. That half is suspended at once, which lets the other in. */
export async function queueManyShapes({ traffic, number }: Strike) {
  const workers = [`roomy-${number}`];
  const actors = named(`${CROWD_CLASS}-${number}`, 2 * QUEUE_SLOTS);
  await createWorkers(traffic, workers);
  await createActors(traffic, actors);
  await traffic.callForEach(actors, { verb: "ResizeActor" }, ({ capacity }, name, index) =>
    capacity.resizeActor({ actor: ref(name), resources: cpu(`${1000 - index}m`) }).then(actorIn),
  );
  const resumes = traffic.callForEach(actors, { verb: "ResumeActor, queued" }, ({ control }, name) =>
    control.resumeActor({ actor: ref(name), queueSeconds: QUEUE_SECONDS }).then(actorIn),
  );
  await Promise.all([resumes, makeRoom(traffic, workers, actors)]);
  await remove(traffic, actors, workers);
  return { victims: [], harmless: true };
}

async function makeRoom(traffic: Traffic, workers: string[], actors: string[]) {
  await until(
    "the whole queue waits",
    () => traffic.actorsThatAre("Waiting", actors).length === actors.length,
  );
  const capacity = { actors: QUEUE_SLOTS, resources: cpu(String(QUEUE_SLOTS)) };
  await traffic.callForEach(workers, { verb: "RegisterWorker" }, ({ workerService }, name) =>
    workerService
      .registerWorker({ worker: { name }, capacity, defaultRuntime: { sandboxClass: CROWD_CLASS } })
      .then(workerIn),
  );
  await until("half of the queue runs", () => traffic.actorsThatAre("RUNNING", actors).length >= QUEUE_SLOTS);
  const served = traffic.actorsThatAre("RUNNING", actors);
  const rest = actors.filter((name) => !served.includes(name));
  await traffic.callForEach(served, { verb: "SuspendActor", effect: "stops" }, ({ control }, name) =>
    control.suspendActor({ actor: ref(name) }).then(actorIn),
  );
  await until("the other half runs", () => traffic.actorsThatAre("RUNNING", rest).length === rest.length);
}

/** Keeps writes in flight while `meanwhile` runs. They are creations and deletions, which are refused if a retry makes them twice. */
export async function whileWriting({ traffic, number }: Strike, meanwhile: () => Promise<void>) {
  let writing = true;
  async function write(name: string) {
    while (writing) {
      await createActors(traffic, [name]);
      await remove(traffic, [name], []);
      await sleep(WRITER_PAUSE_MS);
    }
  }
  const writers = Promise.allSettled(named(`${CROWD_CLASS}-${number}`, WRITERS).map(write));
  await meanwhile().finally(() => (writing = false));
  // The judge accepts any refusal, so a refused write must be reported from here.
  for (const writer of await writers) if (writer.status === "rejected") throw writer.reason;
}

function cpu(quantity: string) {
  return { limits: [{ name: "cpu", quantity }] };
}

function named(prefix: string, count: number) {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
}

function createWorkers(traffic: Traffic, names: string[]) {
  return traffic.callForEach(names, { verb: "CreateWorker" }, ({ control }, name) =>
    control.createWorker({ worker: workerSpec(name) }),
  );
}

function createActors(traffic: Traffic, names: string[]) {
  return traffic.callForEach(names, { verb: "CreateActor" }, ({ control }, name) =>
    control.createActor({ actor: actorSpec(name) }),
  );
}

async function remove(traffic: Traffic, actors: string[], workers: string[]) {
  await traffic.callForEach(actors, { verb: "DeleteActor", effect: "deletes" }, ({ control }, name) =>
    control.deleteActor({ actor: ref(name), anyState: true }),
  );
  await traffic.callForEach(workers, { verb: "DeleteWorker", effect: "deletes" }, ({ control }, name) =>
    control.deleteWorker({ worker: { name } }),
  );
}
