import { TimerKind } from "../../../gen/berth/store/v1/store_pb.js";
import type { ControlPlane } from "../../control/control-plane.js";
import { OPERATIONS } from "../../domain/actors/tables.js";
import { QUEUE } from "../../domain/queue/tables.js";
import { TEMPLATES } from "../../domain/templates/tables.js";
import { POOLS } from "../../domain/warm-pools/tables.js";
import { FLEET, TIMERS } from "../../domain/workers/tables.js";
import { keyOf, present } from "../../model/refs.js";
import { templateClass } from "../../model/sandbox-class.js";
import { MIGRATIONS } from "../../store/migrations.js";
import type { Page, Pages, Reply } from "../listeners/http-listener.js";
import type { Peer } from "../listeners/listener.js";
import type { Security } from "../security.js";
import type { Metrics, Readings } from "../telemetry/metrics.js";
import { Registry } from "../telemetry/prometheus.js";
import { readAtespaces } from "../telemetry/atespace-metrics.js";

const ATESPACES_NAMED_DEFAULT = 100;

/** The HTTP port's routes for probes and scrapers. */
export function operatorPages(
  plane: ControlPlane,
  metrics: Metrics,
  { guard, tls }: Security,
  whyUnready: () => string | undefined,
  atespacesNamed = guard ? 0 : ATESPACES_NAMED_DEFAULT,
): Pages {
  const reloadFaults = (): string[] => [tls?.fault ?? [], guard?.policyFault ?? []].flat();
  function ready(): Reply {
    const why = whyUnready();
    return { status: why ? 503 : 200, body: `${why ?? "ok"}\n` };
  }
  async function scrape(): Promise<Reply> {
    const body = await metrics.render(await read(plane, reloadFaults().length, atespacesNamed));
    return { status: 200, contentType: Registry.PROMETHEUS_CONTENT_TYPE, body };
  }
  async function detail(peer: Peer): Promise<Reply> {
    await guard?.requireAdmin("GET /admin/healthz", peer);
    const why = whyUnready();
    const { writer, sessions } = plane;
    const health = {
      status: why ?? "ok",
      store: plane.storeName,
      format_version: MIGRATIONS.length,
      revision: writer.revision,
      lag_seconds: Math.round(writer.lagMs) / 1000,
      agents_attached: sessions.attached,
      reload_faults: reloadFaults(),
    };
    return { status: why ? 503 : 200, contentType: "application/json", body: `${JSON.stringify(health)}\n` };
  }
  return new Map<string, Page>([
    ["/healthz", { public: true, render: () => ({ status: 200, body: "ok\n" }) }],
    ["/readyz", { public: true, render: ready }],
    ["/metrics", { public: true, render: scrape }],
    ["/admin/healthz", { public: false, render: detail }],
  ]);
}

function read(
  { writer, sessions, feed, overdue, unmetDemand }: ControlPlane,
  reloadFaults: number,
  atespacesNamed: number,
): Promise<Readings> {
  return writer.look((view) => ({
    pools: view.index(FLEET).census.pools(),
    templateClasses: view.all(TEMPLATES).map(templateClass),
    waiting: view.index(QUEUE).counts(),
    unmetDemand: unmetDemand.read(view),
    warmPools: view.all(POOLS).map(({ actorTemplate, size, status }) => ({
      sandboxClass: templateClass(present(view.get(TEMPLATES, keyOf(present(actorTemplate))))),
      size,
      ready: status?.ready ?? 0,
    })),
    atespaces: readAtespaces(view, atespacesNamed),
    levels: {
      berth_reload_faults: reloadFaults,
      berth_evacuations_running: view.count(TIMERS, String(TimerKind.EVACUATE)),
      berth_store_revision: writer.revision,
      berth_store_lag_seconds: writer.lagMs / 1000,
      berth_store_failing: Number(!writer.healthy),
      berth_write_queue_length: writer.queued,
      berth_agents_attached: sessions.attached,
      berth_watches_open: feed.watchers,
      berth_operations_in_flight: view.count(OPERATIONS),
      berth_operations_overdue: overdue(view),
    },
  }));
}
