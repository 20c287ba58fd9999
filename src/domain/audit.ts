import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Assignment } from "../../gen/berth/store/v1/store_pb.js";
import type { FleetRecords } from "../scheduler/fleet-records.js";
import { bookedSize, hostOf } from "./bookings.js";
import { stateOf } from "./lifecycle.js";
import { metadataOf } from "./resources.js";
import { templateClass, workerClass } from "./sandbox-class.js";
import { describeSize, NOTHING, plus, sameSize, workerSize } from "./size.js";
import { keyOf, pathOf, present, unscoped } from "./tables.js";

/** Keeps the report of a badly damaged ledger within one message. */
const DISCREPANCIES_LISTED_MAX = 1000;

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
  readonly #unclaimed: Set<Assignment>;
  /** Actors seen minus actors on record, for each template and atespace. */
  readonly #usageDrift = new Map<string, number>();
  readonly #report: AuditReport;

  constructor(fleet: FleetRecords) {
    this.#fleet = fleet;
    this.#unclaimed = new Set(fleet.all("assignments"));
    this.#report = {
      workers: BigInt(fleet.all("workers").length),
      assignments: BigInt(this.#unclaimed.size),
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

    const host = hostOf(actor);
    if ((host !== undefined) !== (stateOf(actor) === ActorState.RUNNING)) {
      flag(`is ${ActorState[stateOf(actor)]} with ${host === undefined ? "no worker" : `worker ${host}`}`);
    }
    if (host === undefined) return;
    const assignment = this.#fleet.get("assignments", { scope: host, name: metadata.uid });
    if (!assignment || !this.#unclaimed.delete(assignment)) flag(`worker ${host} has no assignment for it`);
    const worker = this.#fleet.get("workers", unscoped(host));
    if (worker && template && workerClass(worker) !== templateClass(template)) {
      flag(`needs class ${templateClass(template)} but is on worker ${host}, which is not of that class`);
    }
  }

  finish(): AuditReport {
    for (const worker of this.#fleet.all("workers")) this.#worker(worker);
    for (const { worker } of this.#fleet.all("assignments")) {
      if (!this.#fleet.get("workers", unscoped(worker)))
        this.#flag(`worker ${worker}`, "is gone, but an assignment remains");
    }
    for (const { worker, booking } of this.#unclaimed) {
      this.#flag(
        `worker ${worker}`,
        `has an assignment for ${pathOf(present(booking?.actor))}, which is not there`,
      );
    }
    for (const template of this.#fleet.all("templates")) {
      const metadata = metadataOf(template);
      if (!this.#fleet.get("atespaces", unscoped(metadata.atespace))) {
        this.#flag(`template ${pathOf(metadata)}`, "its atespace does not exist");
      }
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
