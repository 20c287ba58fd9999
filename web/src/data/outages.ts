import { Cell } from "./cell.js";

interface Outage {
  readonly cause: string;
  /** When the data that is still shown was last known to be true, if any is shown. */
  readonly goodAtMs: number | undefined;
}

/** The queries that cannot reach the server, each known by its signal. */
export const outages = new Cell<ReadonlyMap<AbortSignal, Outage>>(new Map());

export function reportOutage(query: AbortSignal, outage: Outage): void {
  outages.set(new Map(outages.value).set(query, outage));
}

export function endOutage(query: AbortSignal): void {
  const rest = new Map(outages.value);
  if (rest.delete(query)) outages.set(rest);
}
