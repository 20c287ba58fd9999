import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { EvacuationState } from "../../gen/ateapi/worker_pb.js";
import { SandboxGoal } from "../../gen/berth/v1/agent_pb.js";
import { checkLedger } from "../../src/control/check.js";
import { OPERATIONS } from "../../src/domain/actors/tables.js";
import { WAITERS } from "../../src/domain/queue/tables.js";
import { LOCAL_SNAPSHOTS, PENDING_DELETIONS } from "../../src/domain/snapshots/tables.js";
import { POOLS } from "../../src/domain/warm-pools/tables.js";
import { ASSIGNMENTS, TIMERS } from "../../src/domain/workers/tables.js";
import type { Reader } from "../../src/store/driver.js";
import { isWaiting } from "./capacity-rules.js";
import { cpusOf, desiredCpus } from "./fit.js";
import { AGENT_WORKERS } from "./settings.js";
import type { World } from "./world.js";

const SETTLED = [ActorState.RUNNING, ActorState.SUSPENDED, ActorState.CRASHED];
/** How a `Drifted` condition begins. While a link stalls, drift is the truth and no flaw of the ledger. */
const DRIFT = "its agent ";

/** What must hold however the faults fall. */
export async function* brokenRules(world: World) {
  for (const contents of world.unchecked.splice(0)) {
    for await (const discrepancy of discrepancies(contents))
      if (!discrepancy.includes(DRIFT)) yield discrepancy;
  }
  for (const { owner, snapshot } of world.history.namedSnapshots()) {
    const { uuid, generation, locality, store, writerUid } = snapshot;
    const places = locality
      ? world.machines.filter(({ plan }) => plan.name === locality).map(({ disk }) => disk)
      : [world.snapshotStore(store)];
    if (
      !places
        .map((files) => files.get(uuid))
        .some((file) => file?.whole && file.actorUid === (writerUid || owner.uid))
    )
      yield `snapshot ${generation} of ${owner.name} is in the ledger, but ${locality || store} does not have it`;
  }
}

/** What must be gone some time after the last fault. */
export async function* looseEnds(world: World) {
  const { history, watcher } = world;
  yield* discrepancies(world.store.contents);
  for (const { name } of world.unanswered) yield `a call has had no answer: ${name}`;
  for (const table of [OPERATIONS, TIMERS, PENDING_DELETIONS, WAITERS]) {
    if (history.fleet.count(table) > 0) yield `the ledger still has ${table.name}`;
  }
  for (const { worker, goal, booking } of history.fleet.all(ASSIGNMENTS)) {
    if (booking!.releasing || goal !== SandboxGoal.RUNNING)
      yield `${booking!.sandboxId} is still leaving ${worker}`;
  }
  for (const { metadata, status } of history.actors.values()) {
    if (!SETTLED.includes(status!.state)) yield `${metadata!.name} is still ${ActorState[status!.state]}`;
  }
  const versions = (actors: typeof history.actors) =>
    [...actors].map(([uid, { metadata }]) => `${uid}@${metadata!.version}`);
  yield* differences("the watcher has", versions(watcher.actors), versions(history.actors));
  yield* capacityLooseEnds(world);
  for (const { name } of AGENT_WORKERS) yield* workerLooseEnds(world, name);
  for (const store of new Set(AGENT_WORKERS.map((plan) => plan.store)))
    yield* outdatedSnapshots(world, store);
}

function* capacityLooseEnds({ history, liveMachines }: World) {
  const { fleet, capacity } = history;
  for (const { metadata, size, status, actorTemplate } of fleet.all(POOLS)) {
    if (
      capacity.membersOf(metadata!.name).some((member) => member.actorTemplate!.name !== actorTemplate!.name)
    )
      yield `pool ${metadata!.name} still has a member of an earlier template`;
    const states = capacity.membersOf(metadata!.name).map((member) => member.status!.state);
    if (
      states.length !== size ||
      status!.ready !== size ||
      states.some((state) => state !== ActorState.RUNNING)
    )
      yield `pool ${metadata!.name} of size ${size} says ${status!.ready} ready, and has [${states.map((state) => ActorState[state])}]`;
  }
  for (const { metadata, status } of history.workers) {
    if (status!.evacuation?.state === EvacuationState.RUNNING)
      yield `${metadata!.name} is still being evacuated`;
  }
  for (const actor of history.actors.values()) {
    const { name } = actor.metadata!;
    const { warmPool, claimId, workerAssignment } = actor.status!;
    if (isWaiting(actor)) yield `${name} still says that it waits`;
    if (warmPool && !claimId && !fleet.all(POOLS).some(({ metadata }) => metadata!.name === warmPool))
      yield `${name} has outlived its pool`;
    if (!workerAssignment) continue;
    const { worker, sandboxId } = workerAssignment;
    const workload = liveMachines.map(({ workloads }) => workloads.get(sandboxId)).find(Boolean);
    // After a rollback that failed, nobody knows the size, and the larger booking is right to stand.
    if (workload?.lastResizeFailed && capacity.rolledBack.has(sandboxId)) continue;
    const booked = cpusOf(
      fleet.get(ASSIGNMENTS, { scope: worker!.name, name: sandboxId })!.booking!.resources,
    );
    const desired = desiredCpus(fleet, actor);
    if (booked !== desired || (workload && workload.cpus !== desired))
      yield `${name} should have ${desired} cpus, but has ${workload?.cpus}, with ${booked} booked`;
  }
}

function* workerLooseEnds({ history, liveMachines }: World, name: string) {
  const machines = liveMachines.filter(({ plan }) => plan.name === name);
  if (machines.length !== 1) yield `${name} has ${machines.length} agents`;
  if (!history.worker(name)?.status!.agent?.session) yield `${name} is not connected`;
  for (const { workloads, disk } of machines) {
    const present = [...workloads].map(([id, { state }]) => `${id} ${state}`);
    const booked = history.fleet
      .inScope(ASSIGNMENTS, name)
      .map(({ booking }) => `${booking!.sandboxId} running`);
    yield* differences(`${name} has`, present, booked);
    for (const uuid of disk.keys()) {
      if (!history.fleet.get(LOCAL_SNAPSHOTS, { scope: name, name: uuid }))
        yield `${name} keeps the unneeded snapshot ${uuid}`;
    }
  }
}

/** A late file may come after the last sweep for it, and Berth does not promise to find those. */
function* outdatedSnapshots(world: World, store: string) {
  const named = new Set(world.history.namedSnapshots().map(({ snapshot }) => snapshot.uuid));
  for (const [uuid, { actorUid, generation, late }] of world.snapshotStore(store)) {
    if (!late && !named.has(uuid) && world.history.isOutdated(actorUid, generation))
      yield `${store} keeps the outdated snapshot ${uuid}, generation ${generation} of ${actorUid}`;
  }
}

async function* discrepancies(contents: Reader) {
  const report = await checkLedger(contents);
  for (const { subject, message } of report.discrepancies)
    yield `at revision ${report.revision}, ${subject}: ${message}`;
}

function* differences(subject: string, actual: string[], expected: string[]) {
  const [has, should] = [actual, expected].map((items) => items.toSorted().join(", "));
  if (has !== should) yield `${subject} [${has}], where the ledger has [${should}]`;
}
