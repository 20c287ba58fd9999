import type { Logger } from "pino";
import { Registry } from "prom-client";
import { Health } from "../../gen/health/v1/health_pb.js";
import { apiEndpoints } from "../api/api.js";
import { createAtespace, DEFAULT_ATESPACE } from "../domain/atespaces.js";
import { unscoped } from "../domain/tables.js";
import { Queries } from "../store/queries.js";
import { openSqlite } from "../store/sqlite/sqlite-driver.js";
import { Writer } from "../store/writer.js";
import { isLoopback, parseAddress } from "./address.js";
import { DEFAULT_CONFIG, type ServerConfig } from "./config.js";
import { listenGrpc } from "./grpc-listener.js";
import { healthEndpoints } from "./health.js";
import { listenHttp, type Pages, type Reply } from "./http-listener.js";
import type { Listener } from "./listener.js";
import { reflectionEndpoints } from "./reflection.js";
import { Supervisor } from "./supervision.js";
import { Telemetry } from "./telemetry.js";

/** How long a stop waits for calls in flight: well inside the 30 s that orchestrators allow. */
const DRAIN_MS_MAX = 10_000;

export interface RunningServer {
  readonly grpcAddress: string;
  readonly httpAddress: string;
  /** Finishes the calls in flight, then closes the store. */
  stop(): Promise<void>;
}

export async function startServer(options: Partial<ServerConfig>, log: Logger): Promise<RunningServer> {
  const config = { ...DEFAULT_CONFIG, ...options };
  checkExposure(config);
  const telemetry = new Telemetry(log);
  const supervisor = new Supervisor(telemetry);
  const driver = openSqlite(config.db);
  const listeners: Listener[] = [];
  let writer: Writer | undefined;

  async function stop(): Promise<void> {
    supervisor.endStreams();
    await drain(listeners);
    await writer?.close();
    await driver.close();
  }

  try {
    writer = await Writer.start(driver, { ...config, observer: telemetry });
    await seed(writer);
    const queries = new Queries(driver, (error) => log.error({ err: error }, "a read of the store failed"));
    const api = apiEndpoints({ writer, queries, observer: telemetry, sandboxClasses: config.sandboxClasses });
    const services = [...new Set(api.map(({ method }) => method.parent))];
    const whyUnready = unreadiness(writer, supervisor);
    const endpoints = [
      ...api,
      ...healthEndpoints(
        services.map(({ typeName }) => typeName),
        () => whyUnready() === undefined,
      ),
      ...reflectionEndpoints([...services, Health]),
    ].map((endpoint) => supervisor.supervise(endpoint));

    const grpc = await listenGrpc(config.listen, endpoints);
    listeners.push(grpc);
    const http = await listenHttp(config.httpListen, endpoints, pages(writer, telemetry, whyUnready));
    listeners.push(http);
    log.info(
      { grpc: grpc.address, http: http.address, db: config.db, placement: config.placement },
      "listening",
    );

    let stopping: Promise<void> | undefined;
    return { grpcAddress: grpc.address, httpAddress: http.address, stop: () => (stopping ??= stop()) };
  } catch (error) {
    await stop();
    throw error;
  }
}

function checkExposure({ listen, httpListen, insecure }: ServerConfig): void {
  const exposed = [listen, httpListen].find((address) => !isLoopback(parseAddress(address).host));
  if (exposed === undefined || insecure) return;
  throw new Error(
    `${exposed} is not a loopback address, and anyone who reaches it could control the fleet; listen on 127.0.0.1, or accept that with --insecure (BERTH_INSECURE=1)`,
  );
}

/** Gives a new store its first atespace. Deleting that later is final. */
async function seed(writer: Writer): Promise<void> {
  if (writer.revision > 0) return;
  await writer.decide(
    (ledger) =>
      ledger.get("atespaces", unscoped(DEFAULT_ATESPACE)) ?? createAtespace(ledger, DEFAULT_ATESPACE),
  );
}

function unreadiness(writer: Writer, supervisor: Supervisor): () => string | undefined {
  return () => {
    if (supervisor.stopping) return "shutting down";
    return writer.healthy ? undefined : "the store is failing";
  };
}

function pages(writer: Writer, { metrics }: Telemetry, whyUnready: () => string | undefined): Pages {
  const ready = (why = whyUnready()): Reply => ({ status: why ? 503 : 200, body: `${why ?? "ok"}\n` });
  async function scrape(): Promise<Reply> {
    const pools = await writer.look((fleet) => fleet.census.pools());
    const body = await metrics.render({ pools, revision: writer.revision, queued: writer.queued });
    return { status: 200, contentType: Registry.PROMETHEUS_CONTENT_TYPE, body };
  }
  return new Map<string, () => Reply | Promise<Reply>>([
    ["/healthz", () => ({ status: 200, body: "ok\n" })],
    ["/readyz", () => ready()],
    ["/metrics", scrape],
  ]);
}

async function drain(listeners: readonly Listener[]): Promise<void> {
  let deadline: NodeJS.Timeout | undefined;
  await Promise.race([
    Promise.all(listeners.map((listener) => listener.drain())),
    new Promise((resolve) => (deadline = setTimeout(resolve, DRAIN_MS_MAX))),
  ]);
  clearTimeout(deadline);
  for (const listener of listeners) listener.destroy();
}
