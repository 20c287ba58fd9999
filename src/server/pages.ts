import { Registry } from "prom-client";
import type { ControlPlane } from "../control/control-plane.js";
import type { Pages, Reply } from "./http-listener.js";
import type { Metrics, Readings } from "./metrics.js";

/** The HTTP port's routes for probes and scrapers. */
export function operatorPages(
  plane: ControlPlane,
  metrics: Metrics,
  whyUnready: () => string | undefined,
): Pages {
  function ready(): Reply {
    const why = whyUnready();
    return { status: why ? 503 : 200, body: `${why ?? "ok"}\n` };
  }
  async function scrape(): Promise<Reply> {
    const body = await metrics.render(await read(plane));
    return { status: 200, contentType: Registry.PROMETHEUS_CONTENT_TYPE, body };
  }
  return new Map<string, () => Reply | Promise<Reply>>([
    ["/healthz", () => ({ status: 200, body: "ok\n" })],
    ["/readyz", ready],
    ["/metrics", scrape],
  ]);
}

function read({ writer, sessions, feed }: ControlPlane): Promise<Readings> {
  return writer.look((fleet) => ({
    pools: fleet.census.pools(),
    levels: {
      berth_store_revision: writer.revision,
      berth_store_lag_seconds: writer.lagMs / 1000,
      berth_write_queue_length: writer.queued,
      berth_agents_attached: sessions.attached,
      berth_watches_open: feed.watchers,
      berth_operations_in_flight: fleet.count("operations"),
    },
  }));
}
