import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import type { Endpoint } from "../api/endpoint.js";
import { isLoopback, listen, parseAddress } from "./address.js";
import { connectHandler } from "./connect-handler.js";
import type { Listener } from "./listener.js";

export interface Reply {
  readonly status: number;
  readonly body: string;
  readonly contentType?: string;
}

/** Plain GET routes by path. Probes and scrapers reach these under any host name. */
export type Pages = ReadonlyMap<string, () => Reply | Promise<Reply>>;

/** How often a draining listener closes the connections that have gone idle since. */
const IDLE_SWEEP_MS = 20;

export async function listenHttp(
  address: string,
  endpoints: readonly Endpoint[],
  pages: Pages,
): Promise<Listener> {
  const loopback = isLoopback(parseAddress(address).host);
  const api = connectHandler(endpoints, (_, response) => {
    send(response, {
      status: 404,
      body: "not found; POST to /ateapi.Control/METHOD, or GET /metrics, /healthz or /readyz\n",
    });
  });
  const server = createServer((request, response) => {
    const page = pages.get(request.url?.split("?")[0] ?? "");
    const foreign = whyForeign(request, loopback);
    if (page) void servePage(page, request, response);
    else if (foreign) send(response, denial(foreign));
    else callApi(api, request, response);
  });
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
 * With no authentication, any web page that the operator opens could call the API. Its requests give
 * it away by their Origin or, if it has pointed its own name at loopback, by their Host.
 */
function whyForeign(
  { headers: { origin, host = "" } }: IncomingMessage,
  loopback: boolean,
): string | undefined {
  if (origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`) {
    return "requests from a page of another Origin are refused";
  }
  const hostname = host.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
  if (loopback && !isLoopback(hostname.toLowerCase()))
    return "the Host header must be localhost or a loopback address";
  return undefined;
}

/** The adapter throws, rather than answers, when it cannot make a URL of the request. */
function callApi(api: RequestListener, request: IncomingMessage, response: ServerResponse): void {
  try {
    api(request, response);
  } catch {
    send(response, { status: 400, body: "the Host header must be HOST or HOST:PORT\n" });
  }
}

/** In the form of a Connect error, which that protocol's clients can show. */
function denial(message: string): Reply {
  return {
    status: 403,
    contentType: "application/json",
    body: JSON.stringify({ code: "permission_denied", message }),
  };
}

async function servePage(
  page: () => Reply | Promise<Reply>,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  if (request.method !== "GET" && request.method !== "HEAD") {
    send(response.setHeader("allow", "GET, HEAD"), { status: 405, body: "use GET\n" });
    return;
  }
  try {
    send(response, await page());
  } catch (error) {
    send(response, { status: 500, body: `${String(error)}\n` });
  }
}

function send(
  response: ServerResponse,
  { status, body, contentType = "text/plain; charset=utf-8" }: Reply,
): void {
  response.writeHead(status, { "content-type": contentType, "x-content-type-options": "nosniff" }).end(body);
}
