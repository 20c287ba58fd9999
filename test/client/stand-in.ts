import { once } from "node:events";
import { createServer, type Http2Session } from "node:http2";
import type { AddressInfo } from "node:net";
import type { ConnectRouter } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { onTestFinished } from "vitest";

/** A gRPC server on loopback, for the answers that a sound Berth never gives. Gives its address. */
export async function standIn(routes: (router: ConnectRouter) => void) {
  const server = createServer(connectNodeAdapter({ routes })).listen(0, "127.0.0.1");
  const sessions: Http2Session[] = [];
  server.on("session", (session) => sessions.push(session));
  onTestFinished(() => {
    for (const session of sessions) session.destroy();
    server.close();
  });
  await once(server, "listening");
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}
