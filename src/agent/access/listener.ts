import { createHash, X509Certificate } from "node:crypto";
import { createServer, type Server } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { isIP, isIPv6, type Socket } from "node:net";
import { isLoopback, listen, parseAddress } from "../../network/address.js";
import { createAuthority, issueCertificate } from "../../pki/certificates.js";

/** A caller sends its grant at once, so this is mostly room for a TLS handshake on a busy host. */
const GRANT_WAIT_MS_MAX = 10_000;
/** Past this many connections that have shown no grant, the oldest is closed, so that they cannot keep callers out. */
export const UNAUTHENTICATED_MAX = 1024;
/** A request is one line and a grant. */
const HEADER_BYTES_MAX = 4096;
/** A caller whose host has gone must not keep an actor awake for ever. */
const KEEP_ALIVE_MS = 60_000;

export interface AccessOptions {
  /**
   * Where callers are let into sandboxes, as HOST:PORT: by default a free port on loopback. Anywhere else it
   * speaks TLS. Only a driver with `connect` opens it.
   */
  readonly accessListen?: string;
  /** Where callers are told to connect, as HOST or HOST:PORT, if that is not `accessListen`. */
  readonly accessAdvertise?: string;
}

/** The agent's listening socket, with its certificate and its bounds on callers who have shown no grant. */
export class AccessListener {
  readonly server: Server;
  /** Empty without TLS. */
  readonly certificateSha256: string;
  /** What callers are told, as HOST:PORT. */
  address = "";
  /** The TCP sockets, by their addresses. A request gives only the TLS socket, which has the same ones. */
  readonly #sockets = new Map<string, Socket>();
  /** The sockets that have shown no grant yet, oldest first, with their deadlines. */
  readonly #unauthenticated = new Map<Socket, NodeJS.Timeout>();

  private constructor(server: Server, certificateSha256: string) {
    this.server = server;
    this.certificateSha256 = certificateSha256;
    server.maxRequestsPerSocket = 1;
    server.on("connection", (socket) => this.#accept(socket));
  }

  static async open({
    accessListen = "127.0.0.1:0",
    accessAdvertise,
  }: AccessOptions): Promise<AccessListener> {
    const { host } = parseAddress(accessListen);
    const advertised = accessAdvertise === undefined ? { host, port: 0 } : parseAdvertised(accessAdvertise);
    if (isWildcard(advertised.host)) {
      throw new Error(
        `callers cannot connect to ${accessAdvertise ?? accessListen}; name this host with --access-advertise`,
      );
    }
    const options = { maxHeaderSize: HEADER_BYTES_MAX, noDelay: true };
    let listener: AccessListener;
    if (isLoopback(host) && isLoopback(advertised.host)) {
      listener = new AccessListener(createServer(options), "");
    } else {
      // Callers check the digest alone, so neither the names nor the dates matter.
      const pair = await issueCertificate(await createAuthority(), { hosts: [advertised.host] });
      const digest = createHash("sha256").update(new X509Certificate(pair.cert).raw).digest("hex");
      listener = new AccessListener(createSecureServer({ ...options, ...pair, allowHalfOpen: true }), digest);
    }
    const bound = await listen(listener.server, accessListen, "--access-listen");
    // A failed accept, as when descriptors run out, must not end the agent.
    listener.server.on("error", () => undefined);
    const name = isIPv6(advertised.host) ? `[${advertised.host}]` : advertised.host;
    listener.address = `${name}:${advertised.port || parseAddress(bound).port}`;
    return listener;
  }

  /** Lifts the deadline of a caller who has shown a grant. Gives the TCP socket, since only that can be reset. */
  admit(socket: Socket): Socket {
    const tcp = this.#sockets.get(addressesOf(socket)) ?? socket;
    this.#clearDeadline(tcp);
    return tcp;
  }

  close(): void {
    this.server.close();
    for (const socket of this.#sockets.values()) socket.resetAndDestroy();
  }

  #accept(socket: Socket): void {
    const addresses = addressesOf(socket);
    const turnAway = (caller: Socket): void => this.#clearDeadline(caller.destroy());
    const [oldest] = this.#unauthenticated.keys();
    if (oldest && this.#unauthenticated.size >= UNAUTHENTICATED_MAX) turnAway(oldest);
    this.#unauthenticated.set(socket, setTimeout(turnAway, GRANT_WAIT_MS_MAX, socket));
    this.#sockets.set(addresses, socket);
    socket.setKeepAlive(true, KEEP_ALIVE_MS).on("error", () => undefined);
    socket.once("close", () => {
      this.#clearDeadline(socket);
      if (this.#sockets.get(addresses) === socket) this.#sockets.delete(addresses);
    });
  }

  #clearDeadline(socket: Socket): void {
    clearTimeout(this.#unauthenticated.get(socket));
    this.#unauthenticated.delete(socket);
  }
}

function addressesOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return [localAddress, remoteAddress, remotePort].join(" ");
}

/** The port is 0 if none is given. */
function parseAdvertised(text: string): { host: string; port: number } {
  if (isIP(text)) return { host: text, port: 0 };
  try {
    return parseAddress(/:\d+$/.test(text) ? text : `${text}:0`);
  } catch {
    throw new Error(`--access-advertise must be HOST or HOST:PORT, not ${text}`);
  }
}

function isWildcard(host: string): boolean {
  return /^[0.:]*$/.test(host);
}
