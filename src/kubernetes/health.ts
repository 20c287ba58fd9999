import { createServer } from "node:http";
import { listen } from "../network/address.js";

/** Answers a kubelet's probes. An outage elsewhere fails only `/readyz`, since a restart would not end it. */
export async function serveHealth(
  address: string,
  whyUnready: () => string | undefined,
): Promise<{ address: string; close(): void }> {
  const server = createServer(({ url }, response) => {
    const reply = (status: number, line: string): void =>
      void response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${line}\n`);
    const why = url === "/readyz" ? whyUnready() : undefined;
    if (url !== "/healthz" && url !== "/readyz") reply(404, "not found");
    else reply(why ? 503 : 200, why ?? "ok");
  });
  return {
    address: await listen(server, address, "--health-listen"),
    close: () => server.close().closeAllConnections(),
  };
}
