import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Assignment } from "../../gen/berth/store/v1/store_pb.js";
import { ACTORS } from "../../src/domain/actors/tables.js";
import { QUOTAS } from "../../src/domain/quotas/tables.js";
import { TABLES } from "../../src/domain/resources.js";
import { TAGS } from "../../src/domain/tags/tables.js";
import { ASSIGNMENTS, WORKERS } from "../../src/domain/workers/tables.js";
import { decodeCommit, isChangeOf } from "../../src/ledger/codec.js";
import { Memory } from "../../src/ledger/memory.js";
import { isInMemory } from "../../src/ledger/table.js";
import type { LogEntry } from "../../src/store/driver.js";
import { CapacityRules } from "./capacity-rules.js";
import { classOf, needsOf, obstaclesOn } from "./fit.js";
import type { Journal } from "./journal.js";
import { QuotaRules } from "./quota-rules.js";

/**
 * Replays every change that lands, and judges each against the state before it: the rules that no one state
 * of the ledger can show. It does its own sums, so that it cannot share a mistake with the scheduler.
 */
export class History {
  readonly fleet = new Memory();
  /** By uid. */
  readonly actors = new Map<string, Actor>();
  readonly capacity: CapacityRules;
  readonly quota: QuotaRules;
  readonly #deleted = new Set<string>();
  revision = 0;

  constructor(
    readonly journal: Journal,
    readonly requireAgents: boolean,
  ) {
    this.capacity = new CapacityRules(this, journal);
    this.quota = new QuotaRules(this.fleet, journal);
  }

  get workers() {
    return this.fleet.all(WORKERS);
  }

  worker(name: string) {
    return this.fleet.get(WORKERS, { scope: "", name });
  }

  actor(name: string) {
    return [...this.actors.values()].find(({ metadata }) => metadata!.name === name);
  }

  /** Those of the actors and the tags. */
  namedSnapshots() {
    return [
      ...[...this.actors.values()].flatMap(({ metadata, status }) =>
        status!.snapshots.map((snapshot) => ({ owner: metadata!, snapshot })),
      ),
      ...this.fleet
        .all(TAGS)
        .map(({ metadata, status }) => ({ owner: metadata!, snapshot: status!.snapshot! })),
    ];
  }

  /** Whether a sweep should take a snapshot. One above the actor's own, never recorded, waits for a later sweep. */
  isOutdated(actorUid: string, generation: number) {
    const actor = this.actors.get(actorUid);
    return !actor || generation < (durableSnapshotOf(actor)?.generation ?? 0);
  }

  landed(entry: LogEntry) {
    this.journal.absorb(entry.body);
    const { revision, changes } = decodeCommit(TABLES, entry);
    this.journal.require(
      revision === this.revision + changes.length,
      `revision ${revision} leaves a gap or repeats one`,
    );
    this.revision = revision;
    for (const change of changes) {
      const { table, key, record, deleted } = change;
      if (isChangeOf(ACTORS, change)) this.#actorChanged(change.record, deleted);
      if (isChangeOf(WORKERS, change)) this.#workerChanged(change.record);
      if (isChangeOf(ASSIGNMENTS, change) && !deleted) {
        const before = this.fleet.get(ASSIGNMENTS, key);
        if (before) this.capacity.rebooked(before, change.record);
        else this.#placed(change.record);
      }
      if (isInMemory(table)) this.fleet.set(table, key, deleted ? undefined : record);
      if (table === QUOTAS) this.quota.changed();
    }
    this.capacity.committed();
    this.quota.committed();
  }

  /** What a caller was told must have landed. From then on, the rules below keep its snapshot. */
  acknowledged({ metadata }: Actor) {
    const { uid, name, version } = metadata!;
    const stored = this.actors.get(uid)?.metadata!.version ?? -1n;
    this.journal.require(
      this.#deleted.has(uid) || stored >= version,
      `version ${version} of ${name} was acknowledged, but is not stored`,
    );
  }

  #workerChanged(worker: Worker) {
    const { name } = worker.metadata!;
    const fixed = classOf(this.worker(name));
    this.journal.require(
      !fixed || fixed === classOf(worker),
      `worker ${name} changed its class from ${fixed}`,
    );
    if ((worker.status!.evacuation?.moved ?? 0) > (this.worker(name)?.status!.evacuation?.moved ?? 0))
      this.journal.note("evacuee arrived", `from ${name}`);
  }

  #placed({ worker, booking, restore }: Assignment) {
    const what = `${booking!.actor!.name} was placed on ${worker}`;
    const cold = restore?.fidelity !== SnapshotFidelity.MEMORY;
    const needs = needsOf(this.fleet, this.actors.get(booking!.actorUid)!, cold);
    for (const { name } of obstaclesOn(this, this.worker(worker)!, needs))
      this.journal.violation(`${what} in spite of ${name}`);
    this.journal.require(restore?.uuid === needs.snapshot?.uuid, `${what}, but not with its latest snapshot`);
  }

  #actorChanged(actor: Actor, deleted: boolean) {
    const { uid, name } = actor.metadata!;
    const before = this.actors.get(uid);
    if (deleted) {
      this.actors.delete(uid);
      this.#deleted.add(uid);
      if (before) this.capacity.actorChanged(before, undefined);
      return;
    }
    this.actors.set(uid, actor);
    this.capacity.actorChanged(before, actor);
    const [then, now] = [durableSnapshotOf(before), durableSnapshotOf(actor)];
    const kept = !then || now?.uuid === then.uuid || (now?.generation ?? 0) > then.generation;
    this.journal.require(kept, `${name} lost its durable snapshot of generation ${then?.generation}`);
    if (now && now.uuid !== then?.uuid)
      this.journal.note("snapshot made durable", `${name} ${now.generation} ${now.uuid}`);
    const { state, workerAssignment } = actor.status!;
    if (state !== before?.status!.state)
      this.journal.note(
        ActorState[state],
        `${name} ${workerAssignment?.worker!.name ?? ""} ${workerAssignment?.sandboxId ?? uid}`,
      );
  }
}

function durableSnapshotOf(actor: Actor | undefined) {
  return actor?.status!.snapshots.find(({ durableSnapshot }) => durableSnapshot);
}
