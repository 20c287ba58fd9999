import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Logger } from "pino";
import { DNS_LABEL } from "../../model/names.js";
import { UNKNOWN_CLASS } from "../../model/sandbox-class.js";
import { DEFAULT_CONFIG, type ServerConfig } from "../../server/config.js";
import type { LogFormat } from "../../server/telemetry/log.js";
import { startTracing, stopTracing } from "../../tracing/tracing.js";
import { listenAddress, parseCount } from "../flags.js";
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
    .description(
      "Run the control plane. A SQLite file is created if it is absent. Logs go to standard error. SIGTERM or SIGINT finishes the calls in flight and exits 0. A start that fails prints one line and exits 1.\n\nEach flag is also an environment variable, and the flag wins. The variable of a switch takes 1, true, 0 or false.",
    );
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
    new Option("--listen <host:port>", "Where to serve gRPC. Port 0 takes a free one, which is logged.")
      .argParser(listenAddress)
      .default(DEFAULT_CONFIG.listen),
    new Option(
      "--http-listen <host:port>",
      "Where to serve the web page, Connect, gRPC-Web, /metrics, /healthz and /readyz.",
    )
      .argParser(listenAddress)
      .default(DEFAULT_CONFIG.httpListen),
    new Option(
      "--gateway-listen <host:port>",
      "Where to run a gateway to the ports of actors. By default none is run.",
    ).argParser(listenAddress),
    ...gatewayOptions(),
    ...storeOptions(),
    new Option(
      "--placement <policy>",
      "Whether to prefer lightly loaded workers (spread) or heavily loaded ones (pack).",
    )
      .choices(["spread", "pack"])
      .default(DEFAULT_CONFIG.placement),
    new Option(
      "--require-agents",
      "Place no actor on a worker that has no agent, where it would turn RUNNING with nothing started.",
    ),
    new Option(
      "--fair-share",
      "Let the atespaces that wait for room take turns, and let a resume take the place of a warm pool's member.",
    ),
    new Option(
      "--metrics-atespaces <count>",
      "How many atespaces /metrics may name. By default 100, or 0 with --policy.",
    ).argParser(parseCount),
    new Option(
      "--sandbox-classes <a,b>",
      "The only classes that workers and templates may name. Set it, since a misspelt class is fixed for a worker's life.",
    )
      .argParser(classList)
      .default(DEFAULT_CONFIG.sandboxClasses, "any"),
    durationOption(
      "--worker-grace",
      "How long an agent may be away before its actors crash. At least 500ms.",
      DEFAULT_CONFIG.workerGraceMs,
    ),
    durationOption(
      "--operation-timeout",
      "How long an agent has to start or save an actor, besides its probe. At least 500ms.",
      DEFAULT_CONFIG.operationTimeoutMs,
    ),
    durationOption(
      "--shutdown-delay",
      "How long to go on serving after SIGTERM, while /readyz fails.",
      DEFAULT_CONFIG.shutdownDelayMs,
      0,
    ),
    new Option("--tls-cert <file>", "The server's certificate chain, for TLS on every port."),
    new Option("--tls-key <file>", "The private key of --tls-cert."),
    new Option(
      "--client-ca <file>",
      "The authorities whose client certificates identify callers. It needs TLS and a policy.",
    ),
    new Option(
      "--policy <file>",
      "The policy that says who may do what. With it, every caller must authenticate.",
    ),
    new Option("--secret-key <file>", "The key that encrypts secrets. Every replica needs the same."),
    new Option("--insecure", "Allow addresses other than loopback without TLS and a policy."),
    new Option("--log-level <level>", "The least severe level that is logged.")
      .choices(["debug", "info", "warn", "error"])
      .default("info"),
    new Option(
      "--log-format <format>",
      "The format of the log. auto means text on a terminal, and json elsewhere.",
    )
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
