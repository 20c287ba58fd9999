import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { statusOf } from "../../api/status.js";
import { Refusal } from "../../model/refusal.js";
import { isLoopback, listen, parseAddress } from "../../network/address.js";
import { codeToHttpStatus, codeToString } from "./connect-codes.js";
import { connectHandler, peerOf } from "./connect-handler.js";
import type { Listener, Peer, PortOptions } from "./listener.js";
import { secureServer } from "./tls.js";

export interface Reply {
  readonly status: number;
  readonly body: string | Buffer;
  readonly contentType?: string;
  readonly headers?: Readonly<Record<string, string>>;
}

/** A plain GET route. It refuses by throwing a Refusal. */
export interface Page {
  /** Probes and scrapers reach a public page under any host name. */
  readonly public: boolean;
  readonly render: (peer: Peer) => Reply | Promise<Reply>;
}

export type Pages = ReadonlyMap<string, Page>;

const TIMEOUT_CHECK_MS = 1000;

/**
 * A load balancer must be the one to close an idle connection, or it may send a request into one that is
 * closing. They commonly wait for one minute, and Google's waits for ten.
 */
const KEEP_ALIVE_MS = 620_000;

/** How often a draining listener closes the connections that have gone idle since. */
const IDLE_SWEEP_MS = 20;

export async function listenHttp(
  { address, endpoints, tls, guarded, timeLimits, isStopping }: PortOptions,
  pages: Pages,
): Promise<Listener> {
  const hostMustBeLoopback = !guarded && isLoopback(parseAddress(address).host);
  const api = connectHandler(endpoints, (_, response) => {
    send(response, {
      status: 404,
      body: "not found; POST to /ateapi.Control/METHOD, or GET /, /metrics, /healthz or /readyz\n",
    });
  });
  const handle: RequestListener = (request, response) => {
    // A client that kept this connection could send its next request just as the port closes.
    if (isStopping()) response.setHeader("connection", "close");
    const page = pages.get(request.url?.split("?")[0] ?? "");
    const foreign = page?.public ? undefined : whyForeign(request, hostMustBeLoopback);
    if (foreign) send(response, failure(new Refusal("PERMISSION_DENIED", foreign)));
    else if (page) void servePage(page, request, response);
    else callApi(api, request, response);
  };
  const timeouts = {
    headersTimeout: timeLimits.requestMs,
    requestTimeout: timeLimits.requestMs,
    keepAliveTimeout: KEEP_ALIVE_MS,
    connectionsCheckingInterval: TIMEOUT_CHECK_MS,
  };
  const server = tls
    ? secureServer(tls, timeLimits.handshakeMs, (options) =>
        createSecureServer({ ...options, ...timeouts }, handle),
      )
    : createServer(timeouts, handle);
  return {
    address: await listen(server, address, "--http-listen"),
    async drain() {
      const sweep = setInterval(() => server.closeIdleConnections(), IDLE_SWEEP_MS);
      await new Promise((resolve) => server.close(resolve));
      clearInterval(sweep);
    },
    destroy: () => server.closeAllConnections(),
  };
}

/**
 * Any web page that the operator opens could call the API: with no credentials where none are needed, or
 * with the certificate that the browser holds. Its requests give it away by their Origin or, if it has
 * pointed its own name at loopback, by their Host.
 */
function whyForeign(
  { headers: { origin, host = "" } }: IncomingMessage,
  hostMustBeLoopback: boolean,
): string | undefined {
  if (origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`) {
    return "requests from a page of another Origin are refused";
  }
  const hostname = host.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
  if (hostMustBeLoopback && !isLoopback(hostname.toLowerCase()))
    return "the Host header must be localhost or a loopback address";
  return undefined;
}

/** Connect throws, rather than answers, when it cannot make a URL of the request. */
function callApi(api: RequestListener, request: IncomingMessage, response: ServerResponse): void {
  try {
    api(request, response);
  } catch {
    send(response, { status: 400, body: "the Host header must be HOST or HOST:PORT\n" });
  }
}

/** In the form of a Connect error, which that protocol's clients can show. */
function failure(error: unknown): Reply {
  const { code, message } = statusOf(error);
  return {
    status: codeToHttpStatus(code),
    contentType: "application/json",
    body: JSON.stringify({ code: codeToString(code), message }),
  };
}

async function servePage(page: Page, request: IncomingMessage, response: ServerResponse): Promise<void> {
  if (request.method !== "GET" && request.method !== "HEAD") {
    send(response.setHeader("allow", "GET, HEAD"), { status: 405, body: "use GET\n" });
    return;
  }
  try {
    send(response, await page.render(peerOf(request)));
  } catch (error) {
    send(response, failure(error));
  }
}

function send(
  response: ServerResponse,
  { status, body, contentType = "text/plain; charset=utf-8", headers }: Reply,
): void {
  response
    .writeHead(status, { ...headers, "content-type": contentType, "x-content-type-options": "nosniff" })
    .end(body);
}
