import type { CheckLedgerResponse } from "../../../gen/berth/v1/fleet_pb.js";
import { countText } from "./cells.js";

/** What an audit covered, as `at revision 7: 1 worker, 2 actors, 0 assignments`. */
export function scopeOf({
  revision,
  workers,
  actors,
  assignments,
}: Pick<CheckLedgerResponse, "revision" | "workers" | "actors" | "assignments">): string {
  const counts = [
    countText(workers, "worker"),
    countText(actors, "actor"),
    countText(assignments, "assignment"),
  ];
  return `at revision ${revision}: ${counts.join(", ")}`;
}
