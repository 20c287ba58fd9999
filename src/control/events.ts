import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { EventLog } from "../../gen/berth/store/v1/store_pb.js";
import type { Event } from "../../gen/berth/v1/event_pb.js";
import { ATESPACES } from "../domain/atespaces/tables.js";
import { EVENT_LOGS, eventKey, EVENTS, logName } from "../domain/events/tables.js";
import { notFound } from "../domain/objects.js";
import type { Queries } from "../ledger/queries.js";
import { present, unscoped } from "../model/refs.js";
import type { ControlPlane } from "./control-plane.js";

/** The rows of one read. An event takes about a kilobyte at most. */
const CHUNK = { rowsMax: 1000, bytesMax: 4 * 1024 * 1024 };

type Server = Pick<ControlPlane, "writer" | "queries">;

/** The latest events of an atespace, or given "" of the workers, that pass a test. It reads on until it has `most`. */
export async function readEvents(
  { writer, queries }: Server,
  atespace: string,
  wanted: (event: Event) => boolean,
  most: number,
): Promise<Event[]> {
  const { logs, created } = await writer.lookFrom(await queries.read((driver) => driver.head()), (view) => ({
    logs: (["notable", "routine"] as const).flatMap(
      (each) => view.get(EVENT_LOGS, unscoped(logName(atespace, each))) ?? [],
    ),
    created: view.get(ATESPACES, unscoped(atespace))?.metadata?.createTime,
  }));
  if (atespace && !created) throw notFound(ATESPACES, { atespace: "", name: atespace });
  // Earlier ones are those of a deleted atespace of this name, which may have been another tenant's.
  const sinceMs = created ? timestampMs(created) : 0;
  const test = (event: Event): boolean => timestampMs(present(event.time)) >= sinceMs && wanted(event);
  const found = await Promise.all(logs.map((log) => readLog(queries, log, test, most)));
  return found
    .flat()
    .sort((a, b) => Number(b.sequence - a.sequence))
    .slice(0, most);
}

async function readLog(
  queries: Queries,
  { name, first, next }: EventLog,
  wanted: (event: Event) => boolean,
  most: number,
): Promise<Event[]> {
  const found: Event[] = [];
  for (let end = next; end > first && found.length < most; end -= CHUNK.rowsMax) {
    const range = { ...CHUNK, scope: name, after: eventKey(name, Math.max(first, end - CHUNK.rowsMax) - 1) };
    const { records } = await queries.list(EVENTS, (reader, table) => reader.page(table, range));
    found.push(
      ...records
        .filter(({ number }) => number < end)
        .map(({ event }) => present(event))
        .filter(wanted),
    );
  }
  return found;
}
