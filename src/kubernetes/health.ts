import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf } from "../agent/messages.js";

export interface HealthAddress {
  /** Absent for every address. */
  readonly host?: string;
  readonly port: number;
}

/** Answers a kubelet's probes. An outage elsewhere fails only `/readyz`, since a restart would not end it. */
export async function serveHealth(
  address: HealthAddress,
  whyUnready: () => string | undefined,
): Promise<{ port: number; close(): void }> {
  const server = createServer(({ url }, response) => {
    const reply = (status: number, line: string): void =>
      void response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${line}\n`);
    const why = url === "/readyz" ? whyUnready() : undefined;
    if (url !== "/healthz" && url !== "/readyz") reply(404, "not found");
    else reply(why ? 503 : 200, why ?? "ok");
  });
  try {
    await once(server.listen(address), "listening");
  } catch (error) {
    throw new Error(`${messageOf(error)}; choose another address with --health-listen`);
  }
  return { port: (server.address() as AddressInfo).port, close: () => server.close().closeAllConnections() };
}
