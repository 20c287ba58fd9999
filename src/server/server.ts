import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { Health } from "../../gen/health/v1/health_pb.js";
import { apiEndpoints } from "../api/api.js";
import { type ControlPlane, startControlPlane } from "../control/control-plane.js";
import { openStore } from "../control/store.js";
import { unguarded } from "./auth/guard.js";
import { DEFAULT_CONFIG, LIMITS, type ServerConfig } from "./config.js";
import { healthEndpoints } from "./health.js";
import { listenGrpc } from "./listeners/grpc-listener.js";
import { listenHttp } from "./listeners/http-listener.js";
import type { Listener } from "./listeners/listener.js";
import { operatorPages } from "./pages/operator-pages.js";
import { webFiles } from "./pages/web-files.js";
import { reflectionEndpoints } from "./reflection.js";
import { openSecurity } from "./security.js";
import { Supervisor } from "./supervision.js";
import { Telemetry } from "./telemetry/telemetry.js";

/** How long a stop waits for bytes on their way, once the calls have ended. A peer that does not read would never take them. */
const DRAIN_MS_MAX = 2000;

/** A server looks for new commits many times a second, so this long without catching up means a stall. */
const LAG_MS_MAX = 3000;

export interface RunningServer {
  readonly grpcAddress: string;
  readonly httpAddress: string;
  /** Turns unready, serves on for the shutdown delay, finishes the calls in flight, and closes the store. */
  stop(): Promise<void>;
}

export async function startServer(options: Partial<ServerConfig>, log: Logger): Promise<RunningServer> {
  const config = { ...DEFAULT_CONFIG, ...options };
  const timeLimits = { ...LIMITS, ...config.timeLimits };
  const security = openSecurity(config, log);
  const { tls, guard } = security;
  const telemetry = new Telemetry(log);
  const supervisor = new Supervisor(telemetry);
  const driver = await openStore(config.db, {
    timeoutMs: config.dbTimeoutMs,
    onMigrated: (from, to) => {
      if (from > 0) log.info({ from, to }, "store migrated");
    },
    onCommitsLost: (revision) => log.error({ revision }, "the database has lost commits"),
  }).catch((error: unknown) => {
    security.stop();
    throw error;
  });
  const listeners: Listener[] = [];
  let plane: ControlPlane | undefined;
  let stopping: Promise<void> | undefined;

  async function stop(): Promise<void> {
    const drained = Promise.all(listeners.map((listener) => listener.drain()));
    await atMost(timeLimits.finishCallsMs, supervisor.finishCalls());
    plane?.hangUp();
    supervisor.endStreams();
    await atMost(DRAIN_MS_MAX, drained);
    for (const listener of listeners) listener.destroy();
    await plane?.stop();
    await driver.close();
    security.stop();
  }

  function whyUnready(): string | undefined {
    if (stopping) return "shutting down";
    if (!plane?.writer.healthy) return "the store is failing";
    return plane.writer.lagMs > LAG_MS_MAX ? "lagging behind the store" : undefined;
  }

  try {
    plane = await startControlPlane(driver, {
      ...config,
      observer: telemetry,
      secretKeys: security.secretKeys,
    });
    guard?.onAgentLockedOut(plane.holdGrace);
    const api = apiEndpoints({ ...plane, observer: telemetry, sandboxClasses: config.sandboxClasses });
    const services = [...new Set(api.map(({ method }) => method.parent))];
    const endpoints = [
      ...api,
      ...healthEndpoints(
        services.map(({ typeName }) => typeName),
        () => whyUnready() === undefined,
      ),
      ...reflectionEndpoints([...services, Health]),
    ].map((endpoint) => supervisor.supervise(guard?.protect(endpoint) ?? unguarded(endpoint)));
    const port = {
      endpoints,
      tls,
      guarded: guard !== undefined,
      isStopping: () => stopping !== undefined,
      timeLimits,
    };

    const grpc = await listenGrpc({ ...port, address: config.listen });
    listeners.push(grpc);
    const pages = operatorPages(plane, telemetry.metrics, security, whyUnready, config.metricsAtespaces);
    const http = await listenHttp(
      { ...port, address: config.httpListen },
      new Map([...webFiles(), ...pages]),
    );
    listeners.push(http);
    log.info(
      {
        grpc: grpc.address,
        http: http.address,
        db: driver.name,
        placement: config.placement,
        tls: tls !== undefined,
        policy: config.policy,
      },
      "listening",
    );

    return {
      grpcAddress: grpc.address,
      httpAddress: http.address,
      stop: () => (stopping ??= sleep(config.shutdownDelayMs).then(stop)),
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function atMost(limitMs: number, work: Promise<unknown>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, limitMs)))]);
  clearTimeout(timer);
}
