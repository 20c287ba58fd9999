import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { Meter } from "../../gen/berth/store/v1/store_pb.js";
import { type AtespaceUsage, AtespaceUsageSchema } from "../../gen/berth/v1/usage_pb.js";
import { fromStoredSize, HOUR_SECONDS, totalsAt } from "../domain/usage/meters.js";
import { BOOKED, METER_READINGS, METERS, readingKey } from "../domain/usage/tables.js";
import type { Queries } from "../ledger/queries.js";
import { toUnits } from "../model/quantity.js";
import { present } from "../model/refs.js";
import { amountIn, minus, NOTHING, resourcesIn, type Size } from "../model/size.js";
import { compareText } from "../model/text.js";
import { STRIDE } from "../store/scan.js";
import type { ControlPlane } from "./control-plane.js";

/** Each costs a read of the store. */
const ATESPACES_PER_PAGE_MAX = 200;

type Server = Pick<ControlPlane, "writer" | "queries">;

/** What some atespaces have booked since the start of an hour. `after` names the last of the page before. */
export async function readUsage(
  { writer, queries }: Server,
  includes: (atespace: string) => boolean,
  { sinceSecond, after, rowsMax }: { sinceSecond: number; after: string; rowsMax: number },
): Promise<{ usage: AtespaceUsage[]; last: string | undefined }> {
  const head = await queries.read((driver) => driver.head());
  const [hour, most] = [Math.floor(sinceSecond / HOUR_SECONDS), Math.min(rowsMax, ATESPACES_PER_PAGE_MAX)];
  const { meters, until, more } = await writer.lookFrom(head, (view) => {
    const all = view.all(METERS).filter(({ atespace }) => atespace > after && includes(atespace));
    const page = all.sort((a, b) => compareText(a.atespace, b.atespace)).slice(0, most);
    return {
      meters: page.map((meter) => ({ meter, booked: view.index(BOOKED).of(meter.atespace) })),
      until: Math.floor(Date.now() / 1000),
      more: all.length > most,
    };
  });
  const usage = await Promise.all(
    meters.map(async ({ meter, booked }) => {
      const used = minus(totalsAt(meter, booked, until), await totalsAtHour(queries, meter, booked, hour));
      return create(AtespaceUsageSchema, {
        atespace: meter.atespace,
        since: timestampFromMs(1000 * hour * HOUR_SECONDS),
        until: timestampFromMs(1000 * until),
        actorSeconds: used.slots,
        resourceSeconds: Object.fromEntries(
          resourcesIn(used).map((name) => [name, toUnits(amountIn(used, name))]),
        ),
      });
    }),
  );
  return { usage, last: more ? usage.at(-1)?.atespace : undefined };
}

async function totalsAtHour(queries: Queries, now: Meter, bookedNow: Size, hour: number): Promise<Size> {
  const { atespace } = now;
  const range = { ...STRIDE, scope: atespace, after: readingKey(atespace, hour - 1), rowsMax: 1 };
  const [reading] = (await queries.list(METER_READINGS, (reader, table) => reader.page(table, range)))
    .records;
  const [meter, booked] = reading
    ? [present(reading.meter), fromStoredSize(reading.booked)]
    : [now, bookedNow];
  const second = hour * HOUR_SECONDS;
  // A meter that had begun before that hour would have left an earlier reading.
  return meter.second < second ? totalsAt(meter, booked, second) : NOTHING;
}
