import { once } from "node:events";
import { type AddressInfo, BlockList, isIP, isIPv6, type Server } from "node:net";

export interface Address {
  readonly host: string;
  readonly port: number;
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

/** Connections that may wait to be accepted: a whole fleet comes back at once after a restart. */
const BACKLOG_CONNECTIONS = 16_384;

/** Reads `HOST:PORT`, `[IPV6]:PORT`, or `:PORT` for every address. */
export function parseAddress(text: string): Address {
  const [, ipv6, host, port] = /^(?:\[([\da-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535)
    throw new Error("use HOST:PORT, such as 127.0.0.1:7480 or [::1]:7480");
  return { host: ipv6 ?? host ?? "", port: Number(port) };
}

/** No name but `localhost` counts, since whoever owns a name decides where it leads. */
export function isLoopback(host: string): boolean {
  return host === "localhost" || (isIP(host) !== 0 && LOOPBACK.check(host, isIPv6(host) ? "ipv6" : "ipv4"));
}

/** Starts listening, and returns the address that was bound. `flag` is the one to change if that fails. */
export async function listen(server: Server, text: string, flag: string): Promise<string> {
  const { host, port } = parseAddress(text);
  try {
    await once(server.listen({ host: host || undefined, port, backlog: BACKLOG_CONNECTIONS }), "listening");
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new Error(
      code === "EADDRINUSE"
        ? `${text} is already in use; stop what listens there, or choose another port with ${flag}`
        : `cannot listen on ${text} (${message}); choose another address with ${flag}`,
    );
  }
  const bound = server.address() as AddressInfo;
  return `${isIPv6(bound.address) ? `[${bound.address}]` : bound.address}:${bound.port}`;
}
