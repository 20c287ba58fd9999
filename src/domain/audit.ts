import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import { EvacuationState, type Worker } from "../../gen/ateapi/worker_pb.js";
import {
  type Assignment,
  type Crash,
  type EndedRun,
  type Holding,
  type Member,
  type Operation,
  TimerKind,
  type Waiter,
} from "../../gen/berth/store/v1/store_pb.js";
import type { FleetRecords } from "../ledger/memory.js";
import { hostOf, isSettled, isWaiting, localSnapshot, phaseOf, stateOf } from "../model/actor.js";
import { conditionOf } from "../model/conditions.js";
import { keyOf, metadataOf, pathOf, present, unscoped } from "../model/refs.js";
import { templateClass, workerClass } from "../model/sandbox-class.js";
import { actorSize, describeSize, fits, NOTHING, plus, sameSize, workerSize } from "../model/size.js";
import { isConnected } from "../model/worker.js";
import { STATE_DURING, verbName } from "./actors/operations.js";
import { TABLES, timerKey } from "./tables.js";
import { memberFor } from "./warm-pools/membership.js";
import { assignmentKeyOf, bookedSize } from "./workers/assignments.js";

/** Keeps the report of a badly damaged ledger within one message. */
const DISCREPANCIES_LISTED_MAX = 1000;

/** A record that stands for an actor. */
type ActorsRecord = Assignment | Operation | Holding | Crash | EndedRun | Waiter | Member;

export interface AuditReport {
  workers: bigint;
  actors: bigint;
  assignments: bigint;
  discrepancies: { subject: string; message: string }[];
  totalDiscrepancies: bigint;
}

/**
 * Checks what the stored rows can show. Actors are fed in one by one, so that memory does not grow
 * with them. `allocated` above capacity is no discrepancy: a worker may register less than it holds.
 */
export class Audit {
  readonly #fleet: FleetRecords;
  /** The records that stand for an actor, until that actor is seen to agree. */
  readonly #unclaimed: Set<ActorsRecord>;
  /** Actors seen minus actors on record, for each template and atespace. */
  readonly #usageDrift = new Map<string, number>();
  readonly #report: AuditReport;

  constructor(fleet: FleetRecords) {
    this.#fleet = fleet;
    this.#unclaimed = new Set([
      ...fleet.all("assignments").filter(({ booking }) => !booking?.releasing),
      ...fleet.all("operations"),
      ...fleet.all("holdings"),
      ...fleet.all("crashes"),
      ...fleet.all("ended_runs").filter(({ salvage }) => salvage),
      ...fleet.all("waiters"),
      ...fleet.all("members"),
    ]);
    this.#report = {
      workers: BigInt(fleet.count("workers")),
      assignments: BigInt(fleet.count("assignments")),
      actors: 0n,
      discrepancies: [],
      totalDiscrepancies: 0n,
    };
  }

  actor(actor: Actor): void {
    this.#report.actors++;
    const metadata = metadataOf(actor);
    const flag = (message: string): void => this.#flag(`actor ${pathOf(metadata)}`, message);
    const templateRef = present(actor.actorTemplate);
    const template = this.#fleet.get("templates", keyOf(templateRef));
    if (!template) flag(`its template ${pathOf(templateRef)} does not exist`);
    if (!this.#fleet.get("atespaces", unscoped(metadata.atespace))) flag("its atespace does not exist");
    this.#count(pathOf(templateRef), metadata.atespace, 1);

    const state = ActorState[stateOf(actor)];
    const operation = this.#fleet.get("operations", keyOf(metadata));
    if ((!isSettled(actor) || phaseOf(actor) === "resizing") && !this.#claim(operation))
      flag(`is ${state} with no deadline`);
    if (operation && !isSettled(actor) && STATE_DURING[operation.verb] !== stateOf(actor))
      flag(`is ${state} in the middle of a ${verbName(operation.verb)}`);
    if (stateOf(actor) === ActorState.CRASHED && !this.#claim(this.#fleet.get("crashes", keyOf(metadata))))
      flag("is CRASHED, but is not counted so");
    const { worker: scope = "", sandboxId: name = "" } = actor.status?.crash ?? {};
    if (phaseOf(actor) === "salvaging" && !this.#claim(this.#fleet.get("ended_runs", { scope, name })))
      flag(`waits for a salvage that worker ${scope} has not been asked for`);
    if (isWaiting(actor) && !this.#claim(this.#fleet.get("waiters", keyOf(metadata))))
      flag("waits, but is not in the queue");
    const member = memberFor(actor);
    const listed = member && this.#fleet.get("members", TABLES.members.keyOf(member));
    if (
      member &&
      !(this.#claim(listed) && listed?.state === member.state && listed.worker === member.worker)
    ) {
      flag(`is not as its warm pool ${member.pool} has it`);
    }
    const pool = member && this.#fleet.get("pools", { scope: metadata.atespace, name: member.pool });
    if (member && !pool && stateOf(actor) !== ActorState.DELETING)
      flag(`its warm pool ${member.pool} does not exist`);
    const local = localSnapshot(actor);
    if (local && !this.#claim(this.#fleet.get("holdings", { scope: local.locality, name: local.uuid }))) {
      flag(`worker ${local.locality} does not hold its local snapshot`);
    }

    const host = hostOf(actor);
    if ((host !== undefined) !== needsWorker(actor))
      flag(`is ${state} with ${host === undefined ? "no worker" : `worker ${host}`}`);
    if (host === undefined) return;
    const assignment = this.#fleet.get("assignments", present(assignmentKeyOf(actor)));
    const size = actorSize(actor.status?.desiredResources ?? template?.resources);
    if (assignment && template && !fits(size, bookedSize(assignment)))
      flag(`needs ${describeSize(size)}, and less is booked`);
    if (!this.#claim(assignment)) flag(`worker ${host} has no assignment for it`);
    const worker = this.#fleet.get("workers", unscoped(host));
    if (worker && template && workerClass(worker) !== templateClass(template)) {
      flag(`needs class ${templateClass(template)} but is on worker ${host}, which is not of that class`);
    }
  }

  finish(): AuditReport {
    for (const worker of this.#fleet.all("workers")) this.#worker(worker);
    for (const table of ["assignments", "holdings", "timers", "ended_runs"] as const) {
      for (const { worker } of this.#fleet.all(table)) {
        if (!this.#fleet.get("workers", unscoped(worker)))
          this.#flag(`worker ${worker}`, `is gone, but its ${table} remain`);
      }
    }
    for (const record of this.#unclaimed) this.#flag(...unclaimed(record));
    for (const template of this.#fleet.all("templates")) {
      const metadata = metadataOf(template);
      if (!this.#fleet.get("atespaces", unscoped(metadata.atespace))) {
        this.#flag(`template ${pathOf(metadata)}`, "its atespace does not exist");
      }
    }
    for (const pool of this.#fleet.all("pools")) {
      const template = present(pool.actorTemplate);
      if (!this.#fleet.get("templates", keyOf(template)))
        this.#flag(
          `warm pool ${pathOf(metadataOf(pool))}`,
          `its template ${pathOf(template)} does not exist`,
        );
    }
    for (const { template, atespace, actors } of this.#fleet.all("usage")) {
      this.#count(pathOf(present(template)), atespace, -actors);
    }
    for (const [subject, drift] of this.#usageDrift) {
      if (drift !== 0) this.#flag(subject, `its count of actors is off by ${-drift}`);
    }
    return this.#report;
  }

  #worker(worker: Worker): void {
    const { name } = metadataOf(worker);
    const allocated = workerSize(worker.status?.allocated);
    const sum = this.#fleet.inScope("assignments", name).map(bookedSize).reduce(plus, NOTHING);
    if (!sameSize(allocated, sum)) {
      this.#flag(
        `worker ${name}`,
        `shows ${describeSize(allocated)} allocated, but its assignments sum to ${describeSize(sum)}`,
      );
    }
    if (worker.status?.restorableRuntimes.some(({ sandboxClass }) => sandboxClass !== workerClass(worker))) {
      this.#flag(`worker ${name}`, "has runtimes of more than one class");
    }
    const hasTimer = (kind: TimerKind): boolean =>
      this.#fleet.get("timers", timerKey(name, kind)) !== undefined;
    if (worker.status?.agent && !isConnected(worker) && sum.slots > 0 && !hasTimer(TimerKind.LOSE)) {
      this.#flag(`worker ${name}`, "is disconnected and holds slots, with no end to its grace period");
    }
    if (conditionOf(worker, "Benched") && !hasTimer(TimerKind.UNBENCH))
      this.#flag(`worker ${name}`, "is benched with no end");
    if (worker.status?.evacuation?.state === EvacuationState.RUNNING && !hasTimer(TimerKind.EVACUATE))
      this.#flag(`worker ${name}`, "is being evacuated with no deadline");
    const drift = conditionOf(worker, "Drifted");
    if (drift) this.#flag(`worker ${name}`, drift.message);
  }

  #claim(record: ActorsRecord | undefined): boolean {
    return record !== undefined && this.#unclaimed.delete(record);
  }

  #count(template: string, atespace: string, actors: number): void {
    const subject = `template ${template} in atespace ${atespace}`;
    this.#usageDrift.set(subject, (this.#usageDrift.get(subject) ?? 0) + actors);
  }

  #flag(subject: string, message: string): void {
    this.#report.totalDiscrepancies++;
    if (this.#report.discrepancies.length < DISCREPANCIES_LISTED_MAX) {
      this.#report.discrepancies.push({ subject, message });
    }
  }
}

function needsWorker(actor: Actor): boolean {
  const state = stateOf(actor);
  if (state === ActorState.SUSPENDING) return localSnapshot(actor) === undefined;
  return state !== ActorState.SUSPENDED && state !== ActorState.CRASHED;
}

function unclaimed(record: ActorsRecord): [subject: string, message: string] {
  switch (record.$typeName) {
    case "berth.store.v1.Assignment":
      return [
        `worker ${record.worker}`,
        `has an assignment for ${pathOf(present(record.booking?.actor))}, which is not there`,
      ];
    case "berth.store.v1.Holding":
      return [
        `worker ${record.worker}`,
        `holds a snapshot that ${pathOf(present(record.actor))} does not have`,
      ];
    case "berth.store.v1.Crash":
      return [`actor ${pathOf(present(record.actor))}`, "is counted as CRASHED, but is not"];
    case "berth.store.v1.EndedRun":
      return [
        `worker ${record.worker}`,
        `is to salvage ${pathOf(present(record.actor))}, which does not wait for that`,
      ];
    case "berth.store.v1.Waiter":
      return [`actor ${pathOf(present(record.actor))}`, "is in the queue, but does not wait"];
    case "berth.store.v1.Member":
      return [
        `actor ${pathOf(present(record.actor))}`,
        `is listed by warm pool ${record.pool}, but is no member`,
      ];
    case "berth.store.v1.Operation":
      return [`actor ${pathOf(present(record.actor))}`, "has a deadline, but nothing in flight"];
  }
}
