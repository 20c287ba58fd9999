import { createHash } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import type { Entrance } from "../../../gen/berth/v1/access_pb.js";
import { messageOf } from "../../model/text.js";
import { isLoopback, parseAddress } from "../../network/address.js";

// The caller's side of the protocol that berth.v1.Entrance states.

/** Room for a lost SYN and a TLS handshake. */
const DIAL_MS_MAX = 5000;
/** Longer than an agent waits for a sandbox to accept a connection. */
const ANSWER_MS_MAX = 55_000;
/** A refusal is one line. */
const REFUSAL_CHARACTERS_MAX = 1000;
/** An agent whose host has gone must not hold a quiet connection for ever. */
const KEEP_ALIVE_MS = 60_000;

/** An agent has refused a request, or could not be reached. Nothing was sent to the sandbox. */
export class AgentPortError extends Error {
  /** The status of the refusal, such as 502 for a port on which nothing listens. Undefined if there was no answer. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }

  /** Whether a new entrance may work. */
  get stale(): boolean {
    return this.status === undefined || this.status === 401 || this.status === 409;
  }
}

interface Answer {
  readonly response: IncomingMessage;
  readonly socket: Socket;
}

/** A connection to a port on the sandbox's loopback. `signal` counts only until it is made. */
export async function connectToPort(entrance: Entrance, port: number, signal?: AbortSignal): Promise<Socket> {
  return (await ask(entrance, "CONNECT", `sandbox:${port}`, signal)).socket;
}

/** The last `bytes` of the sandbox's output and, with `follow`, all that it writes until the run ends. */
export async function requestOutput(
  entrance: Entrance,
  { bytes, follow }: { readonly bytes: number; readonly follow: boolean },
  signal?: AbortSignal,
): Promise<IncomingMessage> {
  return (await ask(entrance, "GET", `/output?bytes=${bytes}${follow ? "&follow=1" : ""}`, signal)).response;
}

async function ask(entrance: Entrance, method: string, path: string, signal?: AbortSignal): Promise<Answer> {
  signal?.throwIfAborted();
  const socket = dial(entrance);
  const giveUp = (): void => void socket.destroy(new Error("no answer in time"));
  let timer = setTimeout(giveUp, DIAL_MS_MAX);
  signal?.addEventListener("abort", giveUp);
  try {
    await once(socket, entrance.certificateSha256 ? "verified" : "connect");
    clearTimeout(timer);
    timer = setTimeout(giveUp, ANSWER_MS_MAX);
    const headers = { host: "sandbox", authorization: `Bearer ${entrance.grant}` };
    const sent = request({ method, path, headers, createConnection: () => socket });
    const answered = once(sent, method === "CONNECT" ? "connect" : "response");
    sent.on("error", () => undefined).end();
    const [response, , early] = (await answered) as [IncomingMessage, unknown, Buffer | undefined];
    if (early?.length) socket.unshift(early);
    if (response.statusCode === 200) return { response, socket };
    throw new AgentPortError(await firstLine(early ? socket : response), response.statusCode);
  } catch (error) {
    socket.destroy();
    signal?.throwIfAborted();
    if (error instanceof AgentPortError) throw error;
    const hint = isLoopback(parseAddress(entrance.address).host)
      ? "; if it runs on another host, give it --access-listen"
      : "";
    throw new AgentPortError(`cannot reach the agent at ${entrance.address}: ${messageOf(error)}${hint}`);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", giveUp);
  }
}

/** With TLS, the socket emits `verified` once the certificate has proved to be the one that the server named. */
function dial({ address, certificateSha256 }: Entrance): Socket {
  const socket = connect({ ...parseAddress(address), noDelay: true });
  socket.setKeepAlive(true, KEEP_ALIVE_MS).on("error", () => undefined);
  if (!certificateSha256) return socket;
  // The agent has signed its own certificate, so the digest stands in for an authority.
  const secure = connectTls({ socket, rejectUnauthorized: false }, () => {
    const certificate = secure.getPeerX509Certificate()?.raw ?? "";
    if (createHash("sha256").update(certificate).digest("hex") === certificateSha256) secure.emit("verified");
    else secure.destroy(new Error("its certificate is not the one that the server named"));
  });
  return secure.on("error", () => undefined);
}

async function firstLine(body: AsyncIterable<Buffer>): Promise<string> {
  let text = "";
  for await (const chunk of body) {
    text += chunk.toString();
    if (text.includes("\n") || text.length >= REFUSAL_CHARACTERS_MAX) break;
  }
  return text.slice(0, REFUSAL_CHARACTERS_MAX).replace(/\n.*/s, "") || "the agent gave no reason";
}
