// Who is served next. Those at the head come first. Under fair shares, so does the atespace that was served
// longest ago. Otherwise it is whoever has waited longest.

import type { Waiter } from "../../../gen/berth/store/v1/store_pb.js";
import type { View } from "../../ledger/memory.js";
import { present, unscoped } from "../../model/refs.js";
import type { Ledger } from "../ledger.js";
import { SLICE_MAX } from "../slices.js";
import { QUEUE, TURNS } from "./tables.js";
import { isAtHead, type Lane, type Servable } from "./waiter-index.js";

export function servingOrder(ledger: Ledger): (a: Lane, b: Lane) => number {
  const rank = ({ atespace, waiters: [first] }: Lane): number =>
    isAtHead(present(first)) ? -1 : ledger.settings.fairShare ? turnOf(ledger, atespace) : 0;
  return (a, b) => rank(a) - rank(b) || present(a.waiters[0]).place - present(b.waiters[0]).place;
}

/** A guess at the waiters that a slice will serve, so that one fetch can load them. */
export function likelyNext(ledger: Ledger, { atespace, fits, withinQuota }: Servable): Waiter[] {
  const lanes = ledger
    .index(QUEUE)
    .lanes()
    .filter(
      (lane) => (atespace ?? lane.atespace) === lane.atespace && fits(lane.demand) && withinQuota(lane),
    );
  return lanes
    .sort(servingOrder(ledger))
    .slice(0, SLICE_MAX)
    .flatMap(({ waiters }) =>
      waiters
        .slice(0, SLICE_MAX)
        .map((waiter, round) => ({ waiter, rank: ledger.settings.fairShare ? round : waiter.place })),
    )
    .sort((a, b) => a.rank - b.rank)
    .slice(0, SLICE_MAX)
    .map(({ waiter }) => waiter);
}

/** Sends an atespace whose waiter is being served behind every other that waits. */
export function takeTurn(ledger: Ledger, atespace: string): void {
  if (!ledger.settings.fairShare || !atespace) return;
  const lanes = ledger.index(QUEUE).lanes();
  const turn = 1 + lanes.reduce((latest, lane) => Math.max(latest, turnOf(ledger, lane.atespace)), 0);
  ledger.put(TURNS, { $typeName: "berth.store.v1.Turn", atespace, turn });
}

function turnOf(view: View, atespace: string): number {
  return view.get(TURNS, unscoped(atespace))?.turn ?? 0;
}
