import type { Command } from "commander";
import { parseServerAddresses } from "../client/address.js";
import type { BerthClient } from "../client/client.js";
import type { CredentialOptions } from "../client/credentials.js";
import type { Terminal } from "./terminal.js";
import { UsageError } from "./usage.js";

const SERVER_DEFAULT = "127.0.0.1:7480";

const CREDENTIAL_FILES = [
  ["ca", "--ca", "BERTH_CA", "The authority that issued the server's certificate. It turns TLS on."],
  ["cert", "--cert", "BERTH_CERT", "The client's certificate. It turns TLS on, and needs --key."],
  ["key", "--key", "BERTH_KEY", "The private key of --cert."],
  [
    "tokenFile",
    "--token-file",
    "BERTH_TOKEN_FILE",
    "A file that holds a bearer token. The server goes by a token before a certificate.",
  ],
] as const;

/** A command's connection to the server. */
export interface Session {
  readonly client: BerthClient;
  /**
   * Makes a call for one of several objects. A refusal is printed and gives undefined, so that the
   * others still get their turn; trouble with the connection ends the command.
   */
  readonly attempt: <T>(call: () => Promise<T>, subject?: string) => Promise<T | undefined>;
}

export function addConnectionOptions(program: Command): void {
  program.option(
    "--server <host:port>",
    `The server's gRPC address, or those of its replicas with commas between. (default: ${SERVER_DEFAULT}, env: BERTH_SERVER)`,
  );
  for (const [, flag, variable, meaning] of CREDENTIAL_FILES)
    program.option(`${flag} <file>`, `${meaning} (env: ${variable})`);
  program.option("--tls", "Use TLS, and trust the public authorities unless --ca is given. (env: BERTH_TLS)");
  // Commander would accept these for any command, and a server would then listen in the clear.
  program.hook("preAction", (_, command) => {
    const given = Object.keys(program.opts()).some((name) => name !== "server");
    if (given && ["serve", "demo", "dev"].includes(command.name())) {
      throw new UsageError(
        "--ca, --cert, --key, --token-file and --tls are a client's; 'berth serve' takes --tls-cert, --tls-key and --client-ca",
      );
    }
  });
}

/** Connects as the command line and the environment say, for as long as `work` takes. */
export async function withSession(
  command: Command,
  terminal: Terminal,
  work: (session: Session) => Promise<void>,
): Promise<void> {
  const server = serverOf(command, terminal);
  const credentials = credentialsOf(command, terminal);
  const secure = Boolean(credentials.tls || credentials.ca || credentials.cert);
  // Loaded here, so that help, usage errors and `serve` do not wait for the HTTP/2 client.
  const [{ createBerthClient }, { describeFailure, isInvalid, isRefusal }] = await Promise.all([
    import("../client/client.js"),
    import("./failure.js"),
  ]);
  const client = createBerthClient({ server, ...credentials });

  async function attempt<T>(call: () => Promise<T>, subject?: string): Promise<T | undefined> {
    try {
      return await call();
    } catch (error) {
      if (!isRefusal(error)) throw error;
      terminal.fail(
        (subject && isInvalid(error) ? `${subject}: ` : "") + describeFailure(error, server, secure),
      );
      return undefined;
    }
  }

  try {
    await work({ client, attempt });
  } catch (error) {
    terminal.fail(describeFailure(error, server, secure));
  } finally {
    client.close();
  }
}

export function credentialsOf(command: Command, { streams: { env } }: Terminal): CredentialOptions {
  const flags = command.optsWithGlobals<CredentialOptions>();
  const [ca, cert, key, tokenFile] = CREDENTIAL_FILES.map(([name, flag, variable]) => {
    if (flags[name] === "") throw new UsageError(`${flag} must not be empty`);
    return flags[name] ?? (env[variable] || undefined);
  });
  if (!cert !== !key)
    throw new UsageError("--cert and --key (BERTH_CERT and BERTH_KEY) go together; give both");
  const tls = env.BERTH_TLS ?? "";
  if (!/^(1|true|0|false|)$/i.test(tls)) throw new UsageError("BERTH_TLS must be 1, true, 0 or false");
  return { ca, cert, key, tokenFile, tls: flags.tls ?? /^(1|true)$/i.test(tls) };
}

export function serverOf(command: Command, terminal: Terminal): string {
  const flag = command.optsWithGlobals<{ server?: string }>().server;
  const server = flag ?? (terminal.streams.env.BERTH_SERVER || SERVER_DEFAULT);
  try {
    parseServerAddresses(server);
  } catch (error) {
    const source = flag === undefined ? "BERTH_SERVER" : "--server";
    throw new UsageError(`${source} '${server}' is invalid. ${(error as Error).message}`);
  }
  return server;
}
