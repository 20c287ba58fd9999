import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Logger } from "pino";
import { DNS_LABEL } from "../../model/names.js";
import { UNKNOWN_CLASS } from "../../model/sandbox-class.js";
import { DEFAULT_CONFIG, type ServerConfig } from "../../server/config.js";
import type { LogFormat } from "../../server/telemetry/log.js";
import { startTracing, stopTracing } from "../../tracing/tracing.js";
import { listenAddress, parseSlots } from "../flags.js";
import { addSettings, durationOption, isSwitchedOn } from "../settings.js";
import { storeOptions } from "../store-options.js";
import { type GatewayFlags, gatewayOptions, openGateway } from "./gateway.js";

/** How long the last lines may wait for a reader that has stalled. */
const LOG_FLUSH_MS_MAX = 1000;

type ServeFlags = ServerConfig &
  GatewayFlags & {
    readonly gatewayListen?: string;
    readonly dbTimeout: number;
    readonly workerGrace: number;
    readonly operationTimeout: number;
    readonly shutdownDelay: number;
    readonly logLevel: string;
    readonly logFormat: LogFormat;
  };

export function addServeCommand(program: Command): void {
  const command = program
    .command("serve")
    .summary("Run the control plane")
    .description("Run the control plane until SIGTERM or SIGINT, which finish the calls in flight.");
  addSettings(command, serveOptions());
  command.action((flags: ServeFlags) =>
    serve({
      ...flags,
      insecure: isSwitchedOn(command, "insecure"),
      requireAgents: isSwitchedOn(command, "requireAgents"),
      fairShare: isSwitchedOn(command, "fairShare"),
    }),
  );
}

function serveOptions(): Option[] {
  return [
    new Option("--listen <host:port>", "where to serve gRPC")
      .argParser(listenAddress)
      .default(DEFAULT_CONFIG.listen),
    new Option("--http-listen <host:port>", "where to serve Connect, gRPC-Web, metrics and health")
      .argParser(listenAddress)
      .default(DEFAULT_CONFIG.httpListen),
    new Option(
      "--gateway-listen <host:port>",
      "where to run a gateway to the ports of actors; by default nowhere",
    ).argParser(listenAddress),
    ...gatewayOptions(),
    ...storeOptions(),
    new Option("--placement <policy>", "prefer lightly (spread) or heavily (pack) loaded workers")
      .choices(["spread", "pack"])
      .default(DEFAULT_CONFIG.placement),
    new Option("--require-agents", "place no actor on a worker that has no agent"),
    new Option(
      "--fair-share",
      "let waiting atespaces take turns, and a resume take the place of a warm pool's member",
    ),
    new Option(
      "--metrics-atespaces <count>",
      "how many atespaces /metrics may name (default: 100, or 0 with --policy)",
    ).argParser(parseSlots),
    new Option("--sandbox-classes <a,b>", "the only classes that workers and templates may name")
      .argParser(classList)
      .default(DEFAULT_CONFIG.sandboxClasses, "any"),
    durationOption(
      "--worker-grace",
      "how long an agent may be away before its actors crash",
      DEFAULT_CONFIG.workerGraceMs,
    ),
    durationOption(
      "--operation-timeout",
      "how long an agent has to start or save an actor, besides its probe",
      DEFAULT_CONFIG.operationTimeoutMs,
    ),
    durationOption(
      "--shutdown-delay",
      "how long to go on serving, unready, after SIGTERM",
      DEFAULT_CONFIG.shutdownDelayMs,
      0,
    ),
    new Option("--tls-cert <file>", "the server's certificate chain, for TLS on every port"),
    new Option("--tls-key <file>", "its private key"),
    new Option("--client-ca <file>", "the authorities whose client certificates identify callers"),
    new Option("--policy <file>", "who may do what; with it, every caller must authenticate"),
    new Option("--secret-key <file>", "the key that encrypts secrets; every replica needs the same"),
    new Option("--insecure", "allow addresses other than loopback without TLS and a policy"),
    new Option("--log-level <level>", "the least that is logged")
      .choices(["debug", "info", "warn", "error"])
      .default("info"),
    new Option("--log-format <format>", "auto is text on a terminal and json elsewhere")
      .choices(["auto", "json", "text"])
      .default("auto"),
  ];
}

async function serve({
  logLevel,
  logFormat,
  dbTimeout,
  workerGrace,
  operationTimeout,
  shutdownDelay,
  ...config
}: ServeFlags): Promise<void> {
  const [{ createLog }, { startServer }] = await Promise.all([
    import("../../server/telemetry/log.js"),
    import("../../server/server.js"),
  ]);
  // Where memory is plentiful V8 lets garbage grow to three times what is live, and a fleet is long-lived.
  setFlagsFromString("--heap-growing-percent=50");
  // The code that loads the fleet also makes each call's messages. Having seen the first outlive a few
  // collections, V8 would put the second straight among the old objects, which are costly to collect.
  setFlagsFromString("--no-allocation-site-pretenuring");
  const log = createLog(logLevel, logFormat);
  // The start may wait long for the database. Each of its steps is atomic, so it can simply be abandoned.
  let onSignal: (signal: string) => void = () => process.exit(0);
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => onSignal(name));
  await startTracing("berth-server", log);
  const server = await startServer(
    {
      ...config,
      dbTimeoutMs: dbTimeout,
      workerGraceMs: workerGrace,
      operationTimeoutMs: operationTimeout,
      shutdownDelayMs: shutdownDelay,
    },
    log,
  );
  const signalled = new Promise((resolve) => (onSignal = resolve));
  const stopGateway = await gatewayBeside(server.grpcAddress, config, log).catch(async (error: unknown) => {
    await server.stop();
    throw error;
  });
  log.info({ signal: await signalled }, "stopping");
  await Promise.all([server.stop(), stopGateway?.(shutdownDelay)]);
  await stopTracing();
  log.info("stopped");
  setTimeout(() => process.exit(), LOG_FLUSH_MS_MAX).unref();
}

/** Starts a gateway if the flags ask for one. Gives the function that stops it after a delay. */
async function gatewayBeside(
  server: string,
  flags: GatewayFlags & Pick<ServeFlags, "gatewayListen" | "insecure" | "policy">,
  log: Logger,
): Promise<((delayMs: number) => Promise<void>) | undefined> {
  const { gatewayListen: listen, insecure, policy, tlsCert } = flags;
  if (listen === undefined) return undefined;
  const { clientOfOwnServer } = await import("../../gateway/own-server.js");
  const client = clientOfOwnServer(server, tlsCert !== undefined);
  const gateway = await openGateway(
    flags,
    { client, listen, insecure, hasPolicy: policy !== undefined },
    log,
  );
  return async (delayMs) => {
    await sleep(delayMs);
    await gateway.stop();
    client.close();
  };
}

function classList(text: string): string[] {
  const classes = text.trim() === "" ? [] : text.split(",").map((name) => name.trim());
  if (classes.every((name) => DNS_LABEL.test(name) && name !== UNKNOWN_CLASS)) return classes;
  throw new InvalidArgumentError(`Use DNS labels other than "${UNKNOWN_CLASS}", such as gvisor,microvm.`);
}
