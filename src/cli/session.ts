import type { Command } from "commander";
import { parseServerAddresses } from "../client/address.js";
import type { BerthClient } from "../client/client.js";
import type { Terminal } from "./terminal.js";
import { UsageError } from "./usage.js";

const SERVER_DEFAULT = "127.0.0.1:7480";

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
    `the server's gRPC address, or its replicas' with commas between (default: BERTH_SERVER, or ${SERVER_DEFAULT})`,
  );
}

/** Connects as the command line and the environment say, for as long as `work` takes. */
export async function withSession(
  command: Command,
  terminal: Terminal,
  work: (session: Session) => Promise<void>,
): Promise<void> {
  const server = serverOf(command, terminal);
  // Loaded here, so that help, usage errors and `serve` do not wait for the HTTP/2 client.
  const [{ createBerthClient }, { describeFailure, isInvalid, isRefusal }] = await Promise.all([
    import("../client/client.js"),
    import("./failure.js"),
  ]);
  const client = createBerthClient({ server });

  async function attempt<T>(call: () => Promise<T>, subject?: string): Promise<T | undefined> {
    try {
      return await call();
    } catch (error) {
      if (!isRefusal(error)) throw error;
      terminal.fail((subject && isInvalid(error) ? `${subject}: ` : "") + describeFailure(error, server));
      return undefined;
    }
  }

  try {
    await work({ client, attempt });
  } catch (error) {
    terminal.fail(describeFailure(error, server));
  } finally {
    client.close();
  }
}

function serverOf(command: Command, terminal: Terminal): string {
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
