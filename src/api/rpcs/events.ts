import { z } from "zod";
import type { ListOptions } from "../../../gen/ateapi/common_pb.js";
import { type Event, EventService } from "../../../gen/berth/v1/event_pb.js";
import { readEvents } from "../../control/events.js";
import { EVENTS } from "../../domain/events/tables.js";
import { present, unscoped } from "../../model/refs.js";
import { itsAtespace, reads } from "../access.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { listOptions, rangeOf, tokenAfter } from "../paging.js";
import { dnsLabel, optionalDnsLabel } from "../validation/common.js";

export function eventEndpoints(context: Uses<"writer" | "queries">): Endpoint[] {
  const { method } = EventService;

  async function page(
    atespace: string,
    wanted: (event: Event) => boolean,
    options: ListOptions | undefined,
  ): Promise<{ events: Event[]; nextPageToken: string }> {
    const { after, rowsMax } = rangeOf(EVENTS, atespace, options);
    const before = Number(after?.name ?? Infinity);
    const events = await readEvents(
      context,
      atespace,
      (event) => event.sequence < before && wanted(event),
      rowsMax + 1,
    );
    const last =
      events.splice(rowsMax).length > 0 ? unscoped(String(present(events.at(-1)).sequence)) : undefined;
    return { events, nextPageToken: tokenAfter(EVENTS, atespace, last) };
  }

  return [
    unary(
      method.listActorEvents,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: dnsLabel, name: optionalDnsLabel, options: listOptions }),
      ({ atespace, name, options }) => page(atespace, ({ actor }) => !name || actor === name, options),
    ),
    unary(
      method.listWorkerEvents,
      reads(["controller"]),
      z.object({ name: optionalDnsLabel, options: listOptions }),
      ({ name, options }) => page("", ({ worker }) => !name || worker === name, options),
    ),
  ];
}
