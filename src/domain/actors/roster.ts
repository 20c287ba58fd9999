import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Assignment } from "../../../gen/berth/store/v1/store_pb.js";
import type { View } from "../../ledger/memory.js";
import type { Index } from "../../ledger/table.js";
import { present } from "../../model/refs.js";
import { CRASHES } from "../crashes/tables.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { STATE_DURING } from "./operations.js";
import { OPERATIONS } from "./tables.js";

// Which actors are in which state, without reading one. Every actor that is not SUSPENDED has a record in
// memory: an operation, an assignment or a crash.

/** The actors that have an assignment, by atespace. */
class PlacedActors {
  /** A count for each name, since the two rows of a move may be applied in either order. */
  readonly #assignments = new Map<string, Map<string, number>>();

  replace(before: Assignment | undefined, after: Assignment | undefined): void {
    this.#count(after, 1);
    this.#count(before, -1);
  }

  in(atespace: string): ReadonlyMap<string, number> {
    return this.#assignments.get(atespace) ?? new Map<string, number>();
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

export const PLACED_ACTORS: Index<PlacedActors> = { table: ASSIGNMENTS, create: () => new PlacedActors() };

/** For each state but SUSPENDED. It visits the operations in flight, and no other actor. */
export function countStates(view: View, atespace: string): Map<ActorState, number> {
  const placed = view.index(PLACED_ACTORS).in(atespace);
  const counts = new Map([
    [ActorState.RUNNING, placed.size],
    [ActorState.CRASHED, view.count(CRASHES, atespace)],
  ]);
  const add = (state: ActorState, change: number): unknown =>
    counts.set(state, (counts.get(state) ?? 0) + change);
  for (const { actor, verb } of view.each(OPERATIONS, atespace)) {
    add(STATE_DURING[verb], 1);
    if (placed.has(present(actor).name)) add(ActorState.RUNNING, -1);
  }
  return counts;
}

/** In any order. Those given for RUNNING include the actors that are starting or stopping. */
export function namesInState(
  view: View,
  atespace: string,
  state: Exclude<ActorState, ActorState.SUSPENDED>,
): Iterable<string> {
  if (state === ActorState.CRASHED) return view.names(CRASHES, atespace);
  if (state === ActorState.RUNNING) return view.index(PLACED_ACTORS).in(atespace).keys();
  return view
    .inScope(OPERATIONS, atespace)
    .filter(({ verb }) => STATE_DURING[verb] === state)
    .map(({ actor }) => present(actor).name);
}
