import type { Message } from "@bufbuild/protobuf";
import type { Logger } from "pino";
import type { Call, Endpoint, StreamEndpoint, UnaryEndpoint } from "../../api/endpoint.js";
import { ANYONE, type Caller } from "../../api/caller.js";
import { Refusal } from "../../model/refusal.js";
import { mapped, type Sink, type Source } from "../../model/streams.js";
import { rpcName } from "../../model/rpc-name.js";
import type { Arrival, Peer, Screened, StreamArrival } from "../listeners/listener.js";
import { Reloading } from "../reloading.js";
import { Authenticator, expired, type KnownCaller } from "./authenticator.js";
import { CallerLimits } from "./caller-limits.js";
import { Strangers } from "./strangers.js";
import { type Access, authorize } from "../../api/access.js";

const EXPIRY_CHECK_INTERVAL_MS = 500;
/** The request has not been validated, so what it names may be any length. */
const TARGET_CHARACTERS_MAX = 130;
const DENIALS = new Set(["UNAUTHENTICATED", "PERMISSION_DENIED", "LIMIT_EXCEEDED", "ISSUER_UNAVAILABLE"]);

/** One call, as far as it is known. */
interface Attempt {
  readonly action: string;
  readonly access: Access;
  readonly peer: Peer;
  caller?: KnownCaller;
  /** Of a stream, the first. */
  request?: Message;
  /** Whether a stream has sent its first message. */
  answered?: boolean;
}

/** Its expiry is copied out of the caller, since thousands of these are read twice a second. */
interface OpenStream {
  readonly caller: KnownCaller;
  readonly expiresAtMs: number;
  readonly end: StreamArrival["end"];
}

/** Stands before every RPC of both ports. It authenticates, applies the limits and the roles, and writes the audit lines. */
export class Guard {
  readonly #log: Logger;
  readonly #authenticator: Reloading<Authenticator>;
  readonly #limits = new CallerLimits();
  readonly #strangers = new Strangers();
  readonly #streams = new Map<Attempt, OpenStream>();
  readonly #timer: NodeJS.Timeout;
  #onAgentLockedOut: (() => void) | undefined;

  constructor(policyPath: string, log: Logger) {
    // Audit lines are kept at every log level.
    this.#log = log.child({}, { level: "info" });
    this.#authenticator = new Reloading<Authenticator>(
      "policy",
      (read, previous) => new Authenticator(policyPath, read, previous),
      log,
    );
    this.#authenticator.onChange(() =>
      this.#streams.forEach(({ end }, attempt) => void this.#recheck(attempt).catch(end)),
    );
    this.#timer = setInterval(() => this.#endExpired(), EXPIRY_CHECK_INTERVAL_MS).unref();
  }

  get policyFault(): string | undefined {
    return this.#authenticator.fault;
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#authenticator.stop();
  }

  /** The listener hears of each call that may be an agent's, and is refused because its token's issuer is down. */
  onAgentLockedOut(listener: () => void): void {
    this.#onAgentLockedOut = listener;
  }

  protect(endpoint: Endpoint): Endpoint<Arrival, StreamArrival> & Screened {
    if (endpoint.access.public) return this.#public(unguarded(endpoint));
    const action = rpcName(endpoint.method);
    const { access } = endpoint;
    const authenticate = (peer: Peer): Promise<void> => this.#screen({ action, access, peer });
    return endpoint.kind === "unary"
      ? {
          ...endpoint,
          authenticate,
          handle: (request: Message, arrival: Arrival) =>
            this.#call(endpoint, { action, access, peer: arrival.peer, request }, arrival),
        }
      : {
          ...endpoint,
          authenticate,
          handle: (requests: Source<Message>, arrival: StreamArrival) => (send: Sink<Message>) =>
            this.#stream(endpoint, { action, access, peer: arrival.peer }, requests, send, arrival),
        };
  }

  /** For a route that is no RPC. */
  async requireAdmin(action: string, peer: Peer): Promise<void> {
    const attempt: Attempt = { action, peer, access: { roles: ["admin"], changes: false } };
    await this.#screen(attempt);
    await this.#admit(attempt).catch((error: unknown) => {
      this.#audit(attempt, error);
      throw error;
    });
  }

  #public(endpoint: Endpoint<Arrival, StreamArrival>): Endpoint<Arrival, StreamArrival> {
    if (endpoint.kind === "unary") return endpoint;
    const handle = (requests: Source<Message>, arrival: StreamArrival): Source<Message> => {
      this.#strangers.countStream(arrival.peer, arrival.signal);
      return endpoint.handle(requests, arrival);
    };
    return { ...endpoint, handle };
  }

  /** Runs before the request is read. `#admit` checks again, since the policy may change while the request arrives. */
  async #screen(attempt: Attempt): Promise<void> {
    try {
      await this.#authenticator.value.authenticate(attempt.peer);
    } catch (error) {
      const issuerDown = isDenial(error) && error.reason === "ISSUER_UNAVAILABLE";
      if (issuerDown && attempt.access.roles.includes("agent")) this.#onAgentLockedOut?.();
      const excess = this.#strangers.countFailure(attempt.peer);
      if (!excess) this.#audit(attempt, error);
      // An outage is no fault of the caller's, and its own reason makes a client try another replica.
      throw excess && !issuerDown ? excess : error;
    }
  }

  async #admit(attempt: Attempt): Promise<KnownCaller> {
    const authenticator = this.#authenticator.value;
    const caller = await authenticator.authenticate(attempt.peer);
    // The policy changed while a key was being fetched.
    if (authenticator !== this.#authenticator.value) return this.#admit(attempt);
    attempt.caller = caller;
    this.#limits.countCall(caller, authenticator.policy.limits);
    authorize(attempt.access, caller, attempt.request);
    return caller;
  }

  async #call(
    endpoint: UnaryEndpoint,
    attempt: Attempt & { request: Message },
    arrival: Arrival,
  ): Promise<Message> {
    try {
      const response = await endpoint.handle(
        attempt.request,
        new LazyCall(await this.#admit(attempt), arrival),
      );
      this.#audit(attempt, undefined);
      return response;
    } catch (error) {
      this.#audit(attempt, error);
      throw error;
    }
  }

  async #stream(
    endpoint: StreamEndpoint,
    attempt: Attempt,
    requests: Source<Message>,
    send: Sink<Message>,
    arrival: StreamArrival,
  ): Promise<void> {
    const { signal } = arrival;
    try {
      const caller = await this.#admit(attempt);
      signal.throwIfAborted();
      const giveBack = this.#limits.countStream(
        caller,
        attempt.peer.socket,
        this.#authenticator.value.policy.limits,
      );
      this.#streams.set(attempt, { caller, expiresAtMs: caller.expiresAtMs, end: arrival.end });
      signal.addEventListener("abort", () => {
        this.#streams.delete(attempt);
        giveBack();
      });
      const authorized = mapped(requests, (request) => {
        attempt.request ??= request;
        authorize(attempt.access, caller, request);
        return request;
      });
      const responses = endpoint.handle(authorized, { signal, caller });
      await responses((response) => {
        if (!attempt.answered) this.#audit(attempt, undefined);
        attempt.answered = true;
        return send(response);
      });
    } catch (error) {
      const cause: unknown = signal.aborted ? signal.reason : error;
      if (!attempt.answered || isDenial(cause)) this.#audit(attempt, cause);
      throw error;
    }
  }

  /** A stream keeps the roles that it opened with, so it must end when any of them goes. */
  async #recheck({ access, peer, request, caller: before }: Attempt): Promise<void> {
    const caller = await this.#authenticator.value.authenticate(peer);
    authorize(access, caller, request);
    if ([...(before?.roles ?? [])].some((role) => !caller.roles.has(role))) {
      throw new Refusal(
        "SESSION_ENDED",
        `the roles of ${caller.subject} have changed; open the stream again`,
      );
    }
  }

  #endExpired(): void {
    const now = Date.now();
    for (const { caller, expiresAtMs, end } of this.#streams.values())
      if (expiresAtMs <= now) end(expired(caller));
  }

  #audit({ action, access, peer, caller, request }: Attempt, error: unknown): void {
    const denied = isDenial(error);
    if (!denied && !access.changes) return;
    const { atespace = "", name = "" } = (request && access.target?.(request)) ?? {};
    const line = {
      who: caller?.subject,
      node: caller?.node?.name,
      from: peer.socket?.remoteAddress,
      action,
      target: (atespace && name ? `${atespace}/${name}` : atespace || name).slice(0, TARGET_CHARACTERS_MAX),
      outcome: error === undefined ? "OK" : error instanceof Refusal ? error.reason : "FAILED",
      // Only a denial's message: any other may quote what the request or a workload said.
      detail: denied ? (error.cause ?? error.message) : undefined,
    };
    this.#log[denied ? "warn" : "info"](line, "audit");
  }
}

/** For a server with no policy, and for what needs no credentials. */
export function unguarded(endpoint: Endpoint): Endpoint<Arrival, StreamArrival> {
  return endpoint.kind === "unary"
    ? {
        ...endpoint,
        handle: (request: Message, arrival: Arrival) =>
          endpoint.handle(request, new LazyCall(ANYONE, arrival)),
      }
    : {
        ...endpoint,
        handle: (requests: Source<Message>, arrival: StreamArrival) =>
          endpoint.handle(requests, new LazyCall(ANYONE, arrival)),
      };
}

/** Leaves the signal to be made on demand. */
class LazyCall implements Call {
  constructor(
    readonly caller: Caller,
    private readonly arrival: Arrival,
  ) {}

  get signal(): AbortSignal {
    return this.arrival.signal;
  }
}

function isDenial(error: unknown): error is Refusal {
  return error instanceof Refusal && DENIALS.has(error.reason);
}
