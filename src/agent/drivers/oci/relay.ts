import { once } from "node:events";
import { type AddressInfo, createServer, isIPv6, type Socket } from "node:net";
import { messageOf } from "../../../model/text.js";
import { SandboxFailure } from "../../driver.js";
import type { TunnelChannel } from "./tunnel-channel.js";
import type { Tunnel } from "./tunnel.js";

/** A caller whose host has gone must not hold its connection for ever. */
const KEEP_ALIVE_MS = 60_000;
/**
 * How long an answer may pause once the caller has finished sending. Such a caller looks the same as one that has
 * closed, so without a limit a workload that never closes its sockets would use up the tunnel's connections.
 */
export const ANSWER_PAUSE_MS_MAX = 60_000;

/** A port of the host whose connections are forwarded to one port of a sandbox. */
export interface Relay {
  /** As HOST:PORT. */
  readonly address: string;
  readonly port: number;
  close(): void;
}

/** Listens on `hostPort` if that is free, and otherwise on any port. */
export async function startRelay(
  tunnel: Tunnel,
  innerPort: number,
  host: string,
  hostPort = 0,
): Promise<Relay> {
  const server = createServer(
    { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS },
    (caller) => relay(caller, tunnel, innerPort),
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
  return { address: `${isIPv6(host) ? `[${host}]` : host}:${port}`, port, close: () => void server.close() };
}

function relay(caller: Socket, tunnel: Tunnel, port: number): void {
  caller.on("error", () => undefined);
  const channel = tunnel.connect(port);
  if (!channel) return void caller.resetAndDestroy();
  // A reset, so that the caller cannot take half an answer for a whole one.
  channel.on("error", () => resetAfterWrites(caller));
  channel.once("close", () => {
    if (!channel.errored) caller.destroySoon();
  });
  caller.once("end", () => limitPauses(channel, caller));
  // After an orderly end, the last of what the caller sent may still be on its way in.
  caller.once("close", (failed) => {
    if (caller.readableEnded && !failed) channel.resume();
    else channel.destroy();
  });
  caller.pipe(channel).pipe(caller);
}

function resetAfterWrites(caller: Socket): void {
  // The caller has had the whole answer, or has gone.
  if (!caller.writable) caller.destroySoon();
  else caller.write("", () => caller.destroyed || caller.resetAndDestroy());
  // Discard its input, since a caller that is blocked in sending may never get to read.
  caller.unpipe().resume();
}

function limitPauses(channel: TunnelChannel, caller: Socket): void {
  if (channel.destroyed) return;
  const timer = setTimeout(() => {
    // A pause that a slow reader causes does not count.
    if (caller.writableNeedDrain) timer.refresh();
    else channel.destroy(new Error("the answer paused for too long"));
  }, ANSWER_PAUSE_MS_MAX);
  channel.on("data", () => timer.refresh()).once("close", () => clearTimeout(timer));
}
