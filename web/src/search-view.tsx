import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";
import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { DNS_LABEL } from "../../src/model/names.js";
import { metadataOf, pathOf } from "../../src/model/refs.js";
import { findActors } from "./actors/find-actors.js";
import { control } from "./data/api.js";
import { SELDOM, usePoll } from "./data/live.js";
import { Empty, Loaded, Section } from "./parts/section.js";
import { listHref, objectHref, type Query } from "./route.js";

interface Match {
  readonly text: string;
  readonly href: string;
}

/** Where the Go box sends a bare name. A single match takes this view's place in the history. */
export function SearchView({ query: { name = "" } }: { query: Query }): VNode {
  const live = usePoll(name, (options) => search(name, options), SELDOM);
  const only = !live.loading && live.data?.length === 1 ? live.data[0]?.href : undefined;
  useLayoutEffect(() => {
    if (only) location.replace(only);
  }, [only]);
  return (
    <Section title={`Named “${name}”`}>
      <Loaded live={live}>
        {(matches) =>
          matches.length === 0 ? (
            <Empty>No worker or actor that you may see has this name.</Empty>
          ) : (
            <ul class="links">
              {matches.map(({ text, href }) => (
                <li key={href}>
                  <a href={href}>{text}</a>
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Section>
  );
}

async function search(name: string, options: CallOptions): Promise<Match[]> {
  if (!DNS_LABEL.test(name)) return [];
  const [worker, found] = await Promise.all([
    control.getWorker({ worker: { name } }, options).catch(unlessUnseen),
    findActors({ name }, options).catch(unlessUnseen),
  ]);
  const actors = found?.rows.map(metadataOf) ?? [];
  return [
    ...(worker ? [{ text: `Worker ${name}`, href: objectHref("workers", { name }) }] : []),
    ...actors.map((ref) => ({ text: `Actor ${pathOf(ref)}`, href: objectHref("actors", ref) })),
    ...(found?.next ? [{ text: "Look further", href: listHref("actors", { name, page: found.next }) }] : []),
  ];
}

/** What is missing, or hidden from the caller, is no match. */
function unlessUnseen(error: unknown): undefined {
  if (![Code.NotFound, Code.PermissionDenied].includes(ConnectError.from(error).code)) throw error;
  return undefined;
}
