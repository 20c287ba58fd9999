import type { CallOptions } from "@connectrpc/connect";
import type { VNode } from "preact";
import type { Event } from "../../../gen/berth/v1/event_pb.js";
import { SLOW, usePoll } from "../data/live.js";
import { titleText } from "../format.js";
import { Empty, Loaded, Section } from "./section.js";
import { Table } from "./table.js";
import { message, time } from "./values.js";

const EVENTS_MAX = 20;

interface Props {
  /** When this changes, the events are fetched again at once. */
  state?: string;
  /** A further column. */
  about?: [title: string, cellOf: (event: Event) => VNode | undefined];
  ask: (
    request: { options: { pageSize: number } },
    options: CallOptions,
  ) => Promise<{ events: Event[]; nextPageToken: string }>;
}

export function Events({ state = "", about, ask }: Props): VNode {
  const live = usePoll(state, (options) => ask({ options: { pageSize: EVENTS_MAX } }, options), SLOW);
  return (
    <Section title="Events">
      <Loaded live={live}>
        {({ events, nextPageToken }) =>
          events.length === 0 ? (
            <Empty>None that are still kept.</Empty>
          ) : (
            <>
              <Table
                label="Events"
                columns={["Event", "Time", ...(about ? [about[0]] : []), "Reason", "Message"]}
                rows={events}
                keyOf={({ sequence }) => String(sequence)}
              >
                {(event) => [
                  titleText(event.kind),
                  time(event.time),
                  ...(about ? [about[1](event)] : []),
                  event.reason,
                  message(event.message),
                ]}
              </Table>
              {nextPageToken && (
                <Empty command="berth events">These are the latest {EVENTS_MAX}. For more, run</Empty>
              )}
            </>
          )
        }
      </Loaded>
    </Section>
  );
}
