import { once } from "node:events";
import { type AddressInfo, createServer, isIPv6, type Socket } from "node:net";
import { messageOf } from "../../../model/text.js";
import { splice } from "../../../network/splice.js";
import { SandboxFailure } from "../../driver.js";
import { CONNECTIONS_MAX, type Tunnel } from "./tunnel.js";

/** A caller whose host has gone must not hold its connection for ever. */
const KEEP_ALIVE_MS = 60_000;

/** A port of the host whose connections are forwarded to one port of a sandbox. */
export interface Relay {
  /** As HOST:PORT. */
  readonly address: string;
  readonly port: number;
  /** As `RunningSandbox.watchConnections`. */
  watchConnections(listener: (connections: number) => void): void;
  close(): void;
}

/** Listens on `hostPort` if that is free, and otherwise on any port. */
export async function startRelay(
  tunnel: Tunnel,
  innerPort: number,
  host: string,
  hostPort = 0,
): Promise<Relay> {
  let connections = 0;
  let watcher: ((connections: number) => void) | undefined;
  function count(change: number): void {
    connections += change;
    watcher?.(connections);
  }
  const server = createServer(
    { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS },
    (caller) => {
      count(1);
      caller.once("close", () => count(-1));
      caller.on("error", () => undefined);
      if (connections > CONNECTIONS_MAX) caller.resetAndDestroy();
      else void tunnel.released().then(() => relay(caller, tunnel, innerPort));
    },
  );
  try {
    await once(server.listen(hostPort, host), "listening");
  } catch (error) {
    if (hostPort !== 0) return startRelay(tunnel, innerPort, host);
    throw new SandboxFailure("NoFreePort", `cannot listen on ${host}: ${messageOf(error)}`, {
      workerFault: true,
    });
  }
  server.on("error", () => undefined);
  const { port } = server.address() as AddressInfo;
  return {
    address: `${isIPv6(host) ? `[${host}]` : host}:${port}`,
    port,
    watchConnections(listener) {
      watcher = listener;
      listener(connections);
    },
    close: () => void server.close(),
  };
}

function relay(caller: Socket, tunnel: Tunnel, port: number): void {
  if (caller.destroyed) return;
  const channel = tunnel.connect(port);
  if (channel) splice(caller, channel);
  else caller.resetAndDestroy();
}
