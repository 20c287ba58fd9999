import type { Message } from "@bufbuild/protobuf";
import type { Actor } from "../../gen/ateapi/actor_pb.js";
import type { View } from "../ledger/memory.js";
import type { MemoryTable } from "../ledger/table.js";
import { metadataOf, pathOf, present, type Ref, unscoped } from "../model/refs.js";
import { ASSIGNMENTS, WORKERS } from "./workers/tables.js";

/** Keeps the report of a badly damaged ledger within one message. */
const DISCREPANCIES_LISTED_MAX = 1000;

export interface AuditReport {
  workers: bigint;
  actors: bigint;
  assignments: bigint;
  discrepancies: { subject: string; message: string }[];
  totalDiscrepancies: bigint;
}

/** One resource's part in an audit. It checks its rows in memory at once, and returns its check of each actor. */
export type Auditor = (view: View, audit: Audit) => ActorCheck | undefined;
type ActorCheck = (actor: Actor, flag: (message: string) => void) => void;

/** Checks what the stored rows can show. Actors are fed in one by one, so that memory does not grow with them. */
export class Audit {
  readonly #checks: ActorCheck[];
  readonly #atEnd: (() => void)[] = [];
  readonly #report: AuditReport;

  constructor(view: View, auditors: readonly Auditor[]) {
    this.#report = {
      workers: BigInt(view.count(WORKERS)),
      assignments: BigInt(view.count(ASSIGNMENTS)),
      actors: 0n,
      discrepancies: [],
      totalDiscrepancies: 0n,
    };
    this.#checks = auditors.flatMap((auditor) => auditor(view, this) ?? []);
  }

  flag(subject: string, message: string): void {
    this.#report.totalDiscrepancies++;
    if (this.#report.discrepancies.length < DISCREPANCIES_LISTED_MAX)
      this.#report.discrepancies.push({ subject, message });
  }

  /** For a check that needs every actor to have been seen. */
  atEnd(check: () => void): void {
    this.#atEnd.push(check);
  }

  /**
   * For rows that each stand for an actor. It returns a function that ticks one off, and says whether it was there.
   * Those that no actor has ticked off are flagged at the end.
   */
  expectActors<Row>(
    rows: readonly Row[],
    complaint: (row: Row) => [subject: string, message: string],
  ): (row: Row | undefined) => boolean {
    const left = new Set(rows);
    this.atEnd(() => left.forEach((row) => this.flag(...complaint(row))));
    return (row) => row !== undefined && left.delete(row);
  }

  actor(actor: Actor): void {
    this.#report.actors++;
    const flag = (message: string): void => this.flag(`actor ${pathOf(metadataOf(actor))}`, message);
    for (const check of this.#checks) check(actor, flag);
  }

  finish(): AuditReport {
    for (const check of this.#atEnd) check();
    return this.#report;
  }
}

/** Flags the rows of a table whose worker does not exist. */
export function auditWorkersExist(
  view: View,
  audit: Audit,
  table: MemoryTable<Message & { worker: string }>,
): void {
  for (const { worker } of view.all(table))
    if (!view.get(WORKERS, unscoped(worker)))
      audit.flag(`worker ${worker}`, `is gone, but its ${table.name} remain`);
}

/** The path of the actor that a record is about. */
export function actorPath({ actor }: { readonly actor?: Ref }): string {
  return pathOf(present(actor));
}
