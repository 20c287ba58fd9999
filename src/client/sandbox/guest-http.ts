import { once } from "node:events";
import { Agent, type ClientRequest, type IncomingMessage, request, type RequestOptions } from "node:http";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { GUEST_PORT } from "../../model/guest.js";
import { pathOf, type Ref } from "../../model/refs.js";
import { messageOf } from "../../model/text.js";
import { backoffMs } from "../backoff.js";
import type { BerthClient } from "../client.js";
import { AgentPortError } from "./agent-port.js";
import { type ConnectorOptions, SandboxConnector } from "./connector.js";
import { hasCode, SandboxError } from "./sandbox-error.js";

/** An open connection keeps an actor awake, so a spare one is closed soon. */
const SPARE_CONNECTION_MS = 2000;
/** How long a guest may keep a caller waiting without a byte. Removing a large tree is its slowest call. */
const SILENCE_MS_MAX = 120_000;
const RETRIES_MAX = 6;
const PAUSE_MS_MAX = 2000;

export interface GuestOptions {
  /** A name or a number, with `:GROUP` if need be. The default is the image's user. */
  readonly user?: string;
  readonly signal?: AbortSignal;
}

export interface GuestRequest extends GuestOptions {
  readonly headers?: Readonly<Record<string, string>>;
  /** A request with a body is a POST. */
  readonly body?: Uint8Array | AsyncIterable<Uint8Array>;
  readonly noWake?: boolean;
  /** The answer may rightly take any time. */
  readonly patient?: boolean;
}

export interface GuestResponse {
  readonly status: number;
  /** Read it to its end, or call `close`. */
  readonly body: AsyncIterable<Buffer>;
  readonly close: () => void;
}

interface Dialling extends RequestOptions {
  readonly dial: () => Promise<Duplex>;
}

/** Makes each new connection with the `dial` of the request that needs it. */
class DiallingAgent extends Agent {
  override createConnection(
    options: RequestOptions,
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    (options as Dialling).dial().then(
      (socket) => done?.(null, socket),
      (error: unknown) => done?.(error as Error, undefined as never),
    );
  }
}

/** HTTP to the guest of one actor. */
export class GuestHttp {
  readonly #connector: (noWake?: boolean) => SandboxConnector;
  readonly #actor: Ref;
  readonly #reusing = new DiallingAgent({ keepAlive: true, timeout: SPARE_CONNECTION_MS, maxFreeSockets: 4 });
  /** A streamed body cannot be sent twice, so it does not risk a spare connection that has gone stale. */
  readonly #fresh = new DiallingAgent();
  readonly #notWaking: SandboxConnector;
  #waking: SandboxConnector;

  constructor(client: Pick<BerthClient, "access">, actor: Ref, options: ConnectorOptions) {
    this.#actor = actor;
    this.#connector = (noWake = options.noWake) =>
      new SandboxConnector(client, actor, { ...options, noWake });
    this.#waking = this.#connector();
    this.#notWaking = this.#connector(true);
  }

  /** Wakes the actor, and gives its variables. It asks the server each time, since they can change. */
  async enter(signal?: AbortSignal): Promise<Record<string, string>> {
    this.#waking = this.#connector();
    const { env } = await this.#waking.enter(signal);
    return Object.fromEntries(env.map(({ name, value }) => [name, value]));
  }

  async send(path: string, options: GuestRequest): Promise<GuestResponse> {
    const { body, signal, user } = options;
    const whole = body === undefined || body instanceof Uint8Array;
    /** Set if the trouble is not with the connection. */
    let fault: Error | undefined;
    const fail = (error: unknown): never => {
      fault = error as Error;
      throw error;
    };
    const explain = (error: unknown): unknown =>
      signal?.aborted ? signal.reason : (fault ?? this.#broken(error));
    let timer: NodeJS.Timeout | undefined;
    /** Says whether the guest is the one who is being waited for. */
    const awaitGuest = (waiting: boolean): void => {
      clearTimeout(timer);
      if (!waiting || options.patient || sent.destroyed) return;
      const giveUp = (): void => {
        fault = new SandboxError(
          "deadline_exceeded",
          `the guest of actor ${pathOf(this.#actor)} does not answer`,
        );
        sent.destroy(fault);
      };
      timer = setTimeout(giveUp, SILENCE_MS_MAX).unref();
    };

    const sent = request({
      method: body ? "POST" : "GET",
      path,
      signal,
      // If asked to close, a guest that refuses an upload would do so at once, and its answer could be lost.
      headers: {
        connection: "keep-alive",
        ...options.headers,
        ...(user && { authorization: `Basic ${base64(`${user}:`)}` }),
      },
      agent: whole ? this.#reusing : this.#fresh,
      dial: () => this.#dial(options).catch(fail),
    } as Dialling);
    sent.on("error", () => undefined).on("close", () => clearTimeout(timer));
    sent.once("socket", () => {
      awaitGuest(whole);
      if (whole) sent.end(body);
      else
        writeBody(body, sent, awaitGuest)
          .catch(fail)
          .catch(() => sent.destroy());
    });

    const [response] = (await once(sent, "response").catch((error: unknown) => {
      throw explain(error);
    })) as [IncomingMessage];
    awaitGuest(false);
    const close = (): void => {
      if (!response.readableEnded || !sent.writableEnded) sent.destroy();
    };
    async function* chunks(): AsyncGenerator<Buffer> {
      try {
        awaitGuest(true);
        for await (const chunk of response) {
          awaitGuest(false);
          yield chunk as Buffer;
          awaitGuest(true);
        }
      } catch (error) {
        throw explain(error);
      } finally {
        awaitGuest(false);
        close();
      }
    }
    return { status: response.statusCode ?? 0, body: chunks(), close };
  }

  async #dial({ noWake, signal }: GuestRequest): Promise<Duplex> {
    const connector = noWake ? this.#notWaking : this.#waking;
    if (!(await connector.enter(signal)).interactive) {
      throw new SandboxError(
        "failed_precondition",
        `actor ${pathOf(this.#actor)} serves no commands or files; make its template with --interactive`,
      );
    }
    return connector.connect(GUEST_PORT, signal).catch((error: unknown) => {
      // The connector has retried already. The code `unavailable` would make the caller retry all over again.
      throw error instanceof AgentPortError
        ? new SandboxError("aborted", error.message, { cause: error })
        : error;
    });
  }

  #broken(cause: unknown): SandboxError {
    const message = `the connection to actor ${pathOf(this.#actor)} broke (${messageOf(cause)})`;
    return new SandboxError("unavailable", message, { cause });
  }
}

/** Runs `attempt` again each time that its connection breaks, a few times at most. */
export async function retryOnDisconnect<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (let retries = 0; ; retries++) {
    try {
      return await attempt();
    } catch (error) {
      if (retries === RETRIES_MAX || !hasCode(error, "unavailable")) throw error;
    }
    if (retries > 0) await sleep(backoffMs(retries - 1, PAUSE_MS_MAX), undefined, { signal });
  }
}

export function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}

/** Rejects only if the body does. A failure of the request is left for whoever awaits its answer. */
async function writeBody(
  body: AsyncIterable<Uint8Array>,
  sent: ClientRequest,
  awaitGuest: (waiting: boolean) => void,
): Promise<void> {
  let proceed = (): void => undefined;
  sent.on("drain", () => proceed()).on("close", () => proceed());
  for await (const chunk of body) {
    if (sent.destroyed) return;
    if (sent.write(chunk)) continue;
    awaitGuest(true);
    await new Promise<void>((resolve) => (proceed = resolve));
    awaitGuest(false);
  }
  sent.end();
  awaitGuest(true);
}
