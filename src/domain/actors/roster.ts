import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Assignment } from "../../../gen/berth/store/v1/store_pb.js";
import type { FleetRecords } from "../../ledger/memory.js";
import { present } from "../../model/refs.js";
import { STATE_DURING } from "./operations.js";

/**
 * Which actors are in which state, without reading one. Every actor that is not SUSPENDED has a record in
 * the fleet: an operation, an assignment or a crash.
 */
export class Roster {
  /** By atespace and actor. A count, since the rows of a move may be applied in either order. */
  readonly #assignments = new Map<string, Map<string, number>>();

  constructor(private readonly fleet: FleetRecords) {}

  replace(before: Assignment | undefined, after: Assignment | undefined): void {
    this.#count(after, 1);
    this.#count(before, -1);
  }

  /** For each state but SUSPENDED. It visits the operations in flight, and no other actor. */
  counts(atespace: string): Map<ActorState, number> {
    const placed = this.#assignments.get(atespace);
    const counts = new Map([
      [ActorState.RUNNING, placed?.size ?? 0],
      [ActorState.CRASHED, this.fleet.count("crashes", atespace)],
    ]);
    const add = (state: ActorState, change: number): unknown =>
      counts.set(state, (counts.get(state) ?? 0) + change);
    for (const { actor, verb } of this.fleet.each("operations", atespace)) {
      add(STATE_DURING[verb], 1);
      if (placed?.has(present(actor).name)) add(ActorState.RUNNING, -1);
    }
    return counts;
  }

  /** In any order. Those given for RUNNING include the actors that are starting or stopping. */
  names(atespace: string, state: Exclude<ActorState, ActorState.SUSPENDED>): Iterable<string> {
    if (state === ActorState.CRASHED) return this.fleet.names("crashes", atespace);
    if (state === ActorState.RUNNING) return this.#assignments.get(atespace)?.keys() ?? [];
    const operations = this.fleet.inScope("operations", atespace);
    return operations
      .filter(({ verb }) => STATE_DURING[verb] === state)
      .map(({ actor }) => present(actor).name);
  }

  #count(assignment: Assignment | undefined, change: 1 | -1): void {
    if (!assignment?.booking?.actor || assignment.booking.releasing) return;
    const { atespace, name } = assignment.booking.actor;
    const names = this.#assignments.get(atespace) ?? new Map<string, number>();
    const count = (names.get(name) ?? 0) + change;
    if (count > 0) names.set(name, count);
    else names.delete(name);
    if (names.size > 0) this.#assignments.set(atespace, names);
    else this.#assignments.delete(atespace);
  }
}
