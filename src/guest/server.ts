import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { GuestError } from "./errors.js";
import { filesystemRoutes } from "./files/service.js";
import { transferRoutes } from "./files/transfer.js";
import { processRoutes } from "./processes/service.js";
import { type Route, sendJson } from "./rpc.js";
import { sudo } from "./sudo/sudo.js";

/** Room for an actor's 32 KiB of variables, after JSON and base64 have both escaped them. */
const HEADER_BYTES_MAX = 320 * 1024;
const CONNECTIONS_MAX = 1024;
/** Longer than clients keep a spare connection, so that the guest does not close one just as it is used. */
const SPARE_CONNECTION_MS = 120_000;

export function createGuestServer(): Server {
  const routes = new Map<string, Route>(
    Object.entries({
      "GET /health": health,
      "POST /sudo": sudo,
      ...processRoutes(),
      ...filesystemRoutes(),
      ...transferRoutes(),
    }),
  );

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const name = `${request.method ?? ""} ${request.url?.split("?")[0] ?? ""}`;
      const route = routes.get(name);
      if (!route) throw new GuestError("unimplemented", `the guest does not serve ${name}`, 404);
      await route(request, response);
    } catch (error) {
      const { status, message } = GuestError.from(error);
      if (response.headersSent) response.destroy();
      else sendJson(response, status, { code: status, message });
    }
    // A caller that is still sending may not look at the answer until it has finished.
    request.removeAllListeners("readable").resume();
  }

  // An upload may take any time.
  const options = {
    maxHeaderSize: HEADER_BYTES_MAX,
    requestTimeout: 0,
    keepAliveTimeout: SPARE_CONNECTION_MS,
  };
  const server = createServer(options, (request, response) => void serve(request, response));
  server.maxConnections = CONNECTIONS_MAX;
  return server;
}

function health(_: IncomingMessage, response: ServerResponse): Promise<void> {
  response.writeHead(204).end();
  return Promise.resolve();
}
