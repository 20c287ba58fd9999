// A waiter is served by the commit that makes room for it or, if there are too many for one commit, the room is
// marked as owed to the queue. So a call that finds other room has passed nobody who could have used it.

import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import type { View } from "../../ledger/memory.js";
import { type Candidate, hasFreeSlot } from "../../model/candidate.js";
import { actorKey, metadataOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { fits, minus, NOTHING, type Size } from "../../model/size.js";
import type { Demand } from "../../scheduler/demand.js";
import { noPlacement } from "../../scheduler/explanation.js";
import { ACTORS } from "../actors/tables.js";
import { command, type Ledger } from "../ledger.js";
import { breachOfQuota } from "../quotas/limits.js";
import { SLICE_MAX, sliceOf } from "../slices.js";
import { FLEET } from "../workers/tables.js";
import { continueJob } from "../workers/timers.js";
import { attemptResume, giveUp, wait } from "./queue.js";
import { isOwedToQueue, QUEUE } from "./tables.js";
import { likelyNext, servingOrder, takeTurn } from "./turns.js";
import type { Lane, Servable } from "./waiter-index.js";

type RoomFor = (demand: Demand) => Worker | undefined;

/** Places the waiters that these workers, which have just changed, now have room for. */
export function serveWaiters(ledger: Ledger, workers: readonly string[]): void {
  for (const worker of serveOn(ledger, workers))
    continueJob(ledger, worker, TimerKind.SERVE_QUEUE, serveFrom);
}

export function serveFrom(ledger: Ledger, worker: Worker): boolean {
  return serveOn(ledger, [metadataOf(worker).name]).length === 0;
}

/** Places the waiters of an atespace that only its quota was holding back. `freed` is the most that it has just got back. */
export function serveAtespace(ledger: Ledger, atespace: string, freed?: Size): void {
  const takenBack = freed && minus(NOTHING, freed);
  const roomFor: RoomFor = (demand) => {
    // Skip a waiter that was within the quota even before the gain. It waits for room, and looking for room for
    // each such shape could scan the fleet each time.
    const { size, tolerations } = demand;
    if (takenBack && !breachOfQuota(ledger, atespace, { size, tolerations, freed: takenBack }))
      return undefined;
    const worker = ledger.index(FLEET).choose(demand);
    return worker && isOwedToQueue(ledger, metadataOf(worker).name) ? undefined : worker;
  };
  if (!serveSlice(ledger, () => roomFor, atespace))
    ledger.continueWith(command("serve atespace", [], (later) => serveAtespace(later, atespace)));
}

/** Updates why these actors wait. NO_MATCHING_WORKER becomes FLEET_FULL, for one, once a matching worker has come and filled up. */
export function refreshReasons(ledger: Ledger, { demand, atespace, waiters }: Lane): void {
  const [breach, tally] = [breachOfQuota(ledger, atespace, demand), ledger.index(FLEET).tally(demand)];
  if (!breach && tally.eligible > 0) {
    // The server that was serving them has stopped halfway.
    serveAtespace(ledger, atespace);
    return;
  }
  const refusal = breach?.() ?? noPlacement(demand, tally);
  const stale = sliceOf(waiters, ({ reason }) => reason !== refusal.reason);
  ledger.need(ACTORS, stale.map(actorKey));
  for (const waiter of stale) wait(ledger, present(ledger.get(ACTORS, actorKey(waiter))), waiter, refusal);
}

/** Returns those of the workers that still have room for a waiter. */
function serveOn(ledger: Ledger, workers: readonly string[]): string[] {
  // One test rules out a worker that has room for no waiter, where the placement rules would take one for each shape.
  const { leastSize } = ledger.index(QUEUE);
  const open = (): Candidate[] => withRoomFor(ledger, workers, leastSize);
  if (open().length === 0 || serveSlice(ledger, () => roomAmong(ledger, open()))) return [];
  return open()
    .filter((each) => ledger.index(QUEUE).first(servable(ledger, roomAmong(ledger, [each])), () => 0))
    .map(({ name }) => name);
}

function withRoomFor(view: View, workers: readonly string[], size: Size): Candidate[] {
  return workers
    .flatMap((name) => view.index(FLEET).candidate(name) ?? [])
    .filter(({ standing, free }) => hasFreeSlot(standing) && fits(size, free));
}

function roomAmong(view: View, candidates: readonly Candidate[]): RoomFor {
  const fleet = view.index(FLEET);
  return (demand) => fleet.chooseAmong(candidates, demand);
}

/** True if nobody is left who could be served. `roomNow` is asked again after each placement. */
function serveSlice(ledger: Ledger, roomNow: () => RoomFor, atespace?: string): boolean {
  const order = servingOrder(ledger);
  for (let served = 0; ; served++) {
    const roomFor = roomNow();
    const terms = servable(ledger, roomFor, atespace);
    const lane = ledger.index(QUEUE).first(terms, order);
    if (!lane) return true;
    const waiter = present(lane.waiters[0]);
    const key = actorKey(waiter);
    // One fetch for the slice. A waiter that it did not foresee is left for the next.
    if (served === 0 && !ledger.isLoaded(ACTORS, key))
      ledger.need(ACTORS, [key, ...likelyNext(ledger, terms).map(actorKey)]);
    if (served === SLICE_MAX || !ledger.isLoaded(ACTORS, key)) return false;
    const actor = present(ledger.get(ACTORS, key));
    const worker = metadataOf(present(roomFor(lane.demand))).name;
    takeTurn(ledger, lane.atespace);
    const outcome = attemptResume(ledger, actor, waiter.allowColdStart, {
      worker,
      traceparent: waiter.traceparent,
    });
    if (outcome instanceof Refusal) giveUp(ledger, actor, outcome);
  }
}

function servable(view: View, roomFor: RoomFor, atespace?: string): Servable {
  return {
    atespace,
    fits: (demand) => roomFor(demand) !== undefined,
    withinQuota: (lane) => !breachOfQuota(view, lane.atespace, lane.demand),
  };
}
