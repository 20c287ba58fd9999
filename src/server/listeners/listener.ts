import type { Socket } from "node:net";
import type { SecureContextOptions } from "node:tls";
import type { Endpoint } from "../../api/endpoint.js";
import type { TimeLimits } from "../config.js";
import type { Reloading } from "../reloading.js";

/** Every call ends in an abort, and one without a reason would make an error with a stack trace each time. */
export const CALL_ENDED = new DOMException("the call has ended", "AbortError");

/** One of the server's two ports. */
export interface Listener {
  readonly address: string;
  /** Takes no more calls, and resolves when those in flight have ended. */
  drain(): Promise<void>;
  /** Cuts whatever is still open. */
  destroy(): void;
}

/** Where a call comes from, and the credentials that came with it. */
export interface Peer {
  /** Undefined if it has closed already. */
  readonly socket: Socket | undefined;
  readonly authorization: string | undefined;
}

/** A call as a port hands it over, before anyone knows whose it is. Its parts may be made on demand. */
export interface Arrival {
  readonly signal: AbortSignal;
  readonly peer: Peer;
  readonly traceparent?: string;
}

export interface StreamArrival extends Arrival {
  /** Ends the stream with this error. */
  readonly end: (reason: unknown) => void;
}

export interface Screened {
  /** A port awaits this before it reads a request, and refuses the call if it rejects. Absent if anyone may call. */
  readonly authenticate?: (peer: Peer) => Promise<void>;
}

export type ServedEndpoint = Endpoint<Arrival> & Screened;

/** What a port serves, and how. */
export interface PortOptions {
  readonly address: string;
  readonly endpoints: readonly ServedEndpoint[];
  readonly tls: Reloading<SecureContextOptions> | undefined;
  /** Whether callers must prove who they are, and so whether strangers are expected. */
  readonly guarded: boolean;
  /** Whether the server has been told to stop, though it may serve for a while yet. */
  readonly isStopping: () => boolean;
  readonly timeLimits: TimeLimits;
}
