import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";

const CHUNK = Buffer.alloc(2 ** 20, "x");

/** The host that client.pl downloads from, on loopback and on a unix socket. */
export interface Origin {
  readonly port: number;
  /** Runs a client, and gives the milliseconds between its two marks. So its own start is not timed. */
  readonly time: (client: () => Promise<unknown>) => Promise<number>;
  readonly close: () => void;
}

export async function startOrigin(socketPath: string): Promise<Origin> {
  let marksMs: number[] = [];
  const serve: RequestListener = ({ url = "" }, response) => {
    if (url === "/mark") marksMs.push(performance.now());
    const bytes = Number(url.slice(1)) || 0;
    response.setHeader("content-length", bytes);
    const chunks = Array.from({ length: Math.ceil(bytes / CHUNK.length) }, (_, index) =>
      CHUNK.subarray(0, bytes - index * CHUNK.length),
    );
    Readable.from(chunks).pipe(response);
  };
  const [tcp, unix] = [createServer(serve).listen(0, "127.0.0.1"), createServer(serve).listen(socketPath)];
  await Promise.all([once(tcp, "listening"), once(unix, "listening")]);
  return {
    port: (tcp.address() as AddressInfo).port,
    async time(client) {
      marksMs = [];
      await client();
      const [start, end] = marksMs;
      if (start === undefined || end === undefined) throw new Error("the client did not finish");
      return end - start;
    },
    close: () => [tcp, unix].forEach((server) => server.close()),
  };
}
