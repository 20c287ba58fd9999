import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Logger } from "pino";
import { failAs } from "../../agent/fail-as.js";
import { isLoopbackAddress, parseServerAddresses } from "../../client/address.js";
import type { GatewayOptions, RunningGateway } from "../../gateway/gateway.js";
import { DEFAULT_DOMAIN } from "../../model/gateway-names.js";
import { WAKE_MS_DEFAULT } from "../../model/limits.js";
import { isDnsSubdomain } from "../../model/names.js";
import { decodeText } from "../../model/text.js";
import { startTracing } from "../../tracing/tracing.js";
import { listenAddress, nonEmpty } from "../flags.js";
import { stopSignal } from "../long-running.js";
import { credentialsOf, serverOf } from "../session.js";
import { addSettings, durationOption, isSwitchedOn } from "../settings.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";

const LISTEN_DEFAULT = "127.0.0.1:7482";

/** The flags that `berth gateway` and `berth serve` share. */
export interface GatewayFlags {
  readonly gatewayDomain: string;
  readonly wakeTimeout: number;
  readonly e2bTokenFile?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

export function addGatewayCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command("gateway")
    .summary("Carry HTTP and WebSockets to actors, and wake them for it")
    .description(
      "Carry HTTP, streams and WebSockets to the ports of actors, until SIGTERM or SIGINT. A request names its actor by the host name PORT--ACTOR--ATESPACE.DOMAIN, or by the headers ate-target-actor and berth-port, and waits while the actor wakes.\n\n" +
        "It shows the server each caller's bearer token. It also serves E2B's SDK.",
    )
    .addHelpText(
      "after",
      examples(
        "berth gateway",
        "berth gateway --gateway-listen :443 --gateway-domain apps.example.com --tls-cert apps.crt --tls-key apps.key",
      ),
    );
  addSettings(command, [
    new Option(
      "--gateway-listen <host:port>",
      "Where to serve. An address other than loopback needs TLS, and a server that has a policy.",
    )
      .argParser(listenAddress)
      .default(LISTEN_DEFAULT),
    ...gatewayOptions(),
    new Option(
      "--tls-cert <file>",
      "The certificate chain for *.DOMAIN. It is read again when it changes.",
    ).argParser(nonEmpty),
    new Option("--tls-key <file>", "The private key of --tls-cert.").argParser(nonEmpty),
    new Option("--insecure", "Allow addresses other than loopback without TLS and a policy."),
  ]);
  command.action(async (flags: GatewayFlags & { readonly gatewayListen: string }) => {
    const insecure = isSwitchedOn(command, "insecure");
    const server = serverOf(command, terminal);
    const { ca, tls } = credentialsOf(command, terminal);
    if (["cert", "key", "tokenFile"].some((name) => name in program.opts()))
      throw new UsageError(
        "a gateway has no credential of its own; leave out --cert, --key and --token-file",
      );
    if (!flags.tlsCert !== !flags.tlsKey)
      throw new UsageError("--tls-cert and --tls-key go together; give both");
    if (!ca && !tls && !insecure && !parseServerAddresses(server).every(isLoopbackAddress))
      throw new UsageError(
        `callers' tokens are not sent in the clear to ${server}; give --ca, --tls or --insecure`,
      );
    const [{ createBerthClient }, { createLog }] = await Promise.all([
      import("../../client/client.js"),
      import("../../server/telemetry/log.js"),
    ]);
    const stopped = once(stopSignal(), "abort");
    const log = createLog("info", "auto");
    await startTracing("berth-gateway", log);
    const client = createBerthClient({ server, ca, tls });
    try {
      const gateway = await openGateway(flags, { client, listen: flags.gatewayListen, insecure }, log);
      await stopped;
      await gateway.stop();
      log.info("stopped");
    } finally {
      client.close();
    }
  });
}

export function gatewayOptions(): Option[] {
  return [
    new Option("--gateway-domain <name>", "The domain of actors' host names.")
      .argParser(domainName)
      .default(DEFAULT_DOMAIN),
    durationOption(
      "--wake-timeout",
      "How long the gateway holds a request while its actor wakes.",
      WAKE_MS_DEFAULT,
    ),
    new Option(
      "--e2b-token-file <file>",
      "A file with an editor's token, with which the gateway enters the sandboxes of E2B's SDK.",
    ).argParser(nonEmpty),
  ];
}

/** Starts a gateway that follows its certificate's files, and logs where it listens. */
export async function openGateway(
  { gatewayDomain: domain, wakeTimeout: wakeTimeoutMs, tlsCert, tlsKey, e2bTokenFile }: GatewayFlags,
  options: Pick<GatewayOptions, "client" | "listen" | "insecure" | "hasPolicy">,
  log: Logger,
): Promise<RunningGateway> {
  const [{ startGateway }, { Reloading }, { loadTls }] = await Promise.all([
    import("../../gateway/gateway.js"),
    import("../../server/reloading.js"),
    import("../../server/listeners/tls.js"),
  ]);
  const e2bToken = e2bTokenFile && (await readToken(e2bTokenFile));
  const tls =
    tlsCert && tlsKey
      ? new Reloading("the gateway's TLS", (read) => loadTls({ tlsCert, tlsKey }, read), log)
      : undefined;
  const gateway = await startGateway({ ...options, domain, wakeTimeoutMs, e2bToken, tls, log });
  log.info({ gateway: gateway.address, domain, tls: tls !== undefined }, "gateway listening");
  return { address: gateway.address, stop: () => gateway.stop().then(() => tls?.stop()) };
}

async function readToken(file: string): Promise<string> {
  const token = decodeText(await readFile(file).catch(failAs(`cannot read ${file}`))).trim();
  if (/^[!-~]{32,}$/.test(token)) return token;
  throw new Error(
    `${file} must hold one token of at least 32 characters, as 'berth token create --out' writes it`,
  );
}

function domainName(text: string): string {
  const domain = text.toLowerCase().replace(/\.$/, "");
  if (isDnsSubdomain(domain)) return domain;
  throw new InvalidArgumentError("Give a domain with no scheme, port or *, such as apps.example.com.");
}
