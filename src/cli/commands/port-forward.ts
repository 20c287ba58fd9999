import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import { type Command, InvalidArgumentError } from "commander";
import type { SandboxConnector } from "../../client/sandbox/connector.js";
import { parsePort } from "../../model/gateway-names.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { messageOf } from "../../model/text.js";
import { listen } from "../../network/address.js";
import { splice } from "../../network/splice.js";
import { atespaceOption, type CommonFlags } from "../flags.js";
import { stopSignal } from "../long-running.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

/** For each port. A sandbox takes no more than this. */
const CONNECTIONS_MAX = 512;

interface Forward {
  /** 0 takes a free one. */
  readonly local: number;
  readonly remote: number;
}

export function addPortForwardCommand(program: Command, terminal: Terminal): void {
  program
    .command("port-forward")
    .summary("Reach an actor's ports from this host")
    .description(
      "Listen on 127.0.0.1, and carry each connection to a port of an actor, until interrupted. The actor is woken now, and again by any connection that finds it suspended. Every user of this host can connect.",
    )
    .argument("<actor>", "The actor's name.")
    .argument("<ports...>", "Each is PORT, LOCAL:PORT, or :PORT for any free local port.", addForward)
    .addOption(atespaceOption())
    .addHelpText("after", examples("berth port-forward a1 8080", "berth port-forward a1 15432:5432 :80"))
    .action((name: string, forwards: Forward[], flags: CommonFlags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const { SandboxConnector } = await import("../../client/sandbox/connector.js");
        const connector = new SandboxConnector(client, {
          atespace: flags.atespace ?? DEFAULT_ATESPACE,
          name,
        });
        await connector.enter();
        await forwardPorts(connector, forwards, terminal);
      }),
    );
}

async function forwardPorts(
  connector: SandboxConnector,
  forwards: Forward[],
  terminal: Terminal,
): Promise<void> {
  const stopped = once(stopSignal(), "abort");
  const servers: Server[] = [];
  const callers = new Set<Socket>();

  async function carry(caller: Socket, port: number): Promise<void> {
    const left = new AbortController();
    callers.add(caller.on("error", () => undefined));
    caller.once("close", () => {
      callers.delete(caller);
      left.abort();
    });
    try {
      splice(caller, await connector.connect(port, left.signal));
    } catch (error) {
      if (left.signal.aborted) return;
      terminal.note(`a connection failed: ${messageOf(error)}`);
      caller.resetAndDestroy();
    }
  }

  try {
    for (const { local, remote } of forwards) {
      const server = createServer(
        { allowHalfOpen: true, noDelay: true },
        (caller) => void carry(caller, remote),
      );
      server.maxConnections = CONNECTIONS_MAX;
      servers.push(server);
      const address = await listen(server, `127.0.0.1:${local}`, `LOCAL:${remote}`);
      terminal.print(`forwarding ${address} to port ${remote}`);
    }
    await stopped;
  } finally {
    for (const server of servers) server.close();
    for (const caller of callers) caller.destroy();
  }
}

function addForward(text: string, earlier: Forward[] = []): Forward[] {
  const [first = "", second = first, ...more] = text.split(":");
  const [local, remote] = [first === "" || first === "0" ? 0 : parsePort(first), parsePort(second)];
  if (local === undefined || remote === undefined || more.length > 0)
    throw new InvalidArgumentError(
      "Write PORT or LOCAL:PORT, each from 1 to 65535, such as 8080 or 9000:80.",
    );
  return [...earlier, { local, remote }];
}
