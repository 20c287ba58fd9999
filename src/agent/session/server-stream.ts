import type { MessageInitShape } from "@bufbuild/protobuf";
import type { AttachRequestSchema, HeartbeatSchema } from "../../../gen/berth/v1/agent_pb.js";
import type { Send, ToServer } from "../messages.js";

/** Long enough for a server at which a whole fleet attaches at once. */
const WELCOME_TIMEOUT_MS = 15_000;
const SILENT_HEARTBEATS_MAX = 3;
/** How long an agent that is ending waits for its last reports to be taken. */
const LEAVE_MS_MAX = 1000;

/** The server has stopped answering, though the connection may look open. */
export class ServerSilent extends Error {}

/**
 * One Attach stream: the messages that wait to be sent on it, and the timers that end it if the server falls
 * silent.
 */
export class ServerStream {
  /** Resolves with the reason once the stream is over, whether or not its calls have noticed. */
  readonly ended: Promise<unknown>;
  readonly #abort = new AbortController();
  /** Only the latest message about each subject is kept, so a stalled stream cannot use up memory. */
  readonly #unsent = new Map<string, ToServer>();
  #wake: (() => void) | undefined;
  #deadline: NodeJS.Timeout;
  #heartbeats: NodeJS.Timeout | undefined;
  #heartbeat: (() => MessageInitShape<typeof HeartbeatSchema>) | undefined;
  #silentBeats = 0;
  #leaving = false;

  constructor() {
    this.ended = new Promise((resolve) => {
      this.signal.addEventListener("abort", () => resolve(this.signal.reason));
    });
    this.#deadline = setTimeout(
      () => this.end(new ServerSilent("the server did not answer")),
      WELCOME_TIMEOUT_MS,
    );
  }

  /** Aborts when the stream ends. Pass it to every call that belongs to this stream. */
  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  readonly send: Send = (subject, message) => {
    this.#unsent.set(subject, message);
    this.#wake?.();
  };

  /**
   * The messages to send. It returns when the stream ends, or the transport would keep the call open waiting
   * for more.
   */
  async *requests(): AsyncGenerator<MessageInitShape<typeof AttachRequestSchema>> {
    while (!this.signal.aborted) {
      const [next] = this.#unsent;
      if (next) {
        this.#unsent.delete(next[0]);
        yield { message: next[1] };
      } else if (this.#leaving) {
        return;
      } else {
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
    }
  }

  /**
   * Silence is counted in heartbeats, not seconds, so that a freeze of this process is not taken for a silent
   * server.
   */
  startHeartbeats(intervalMs: number, heartbeat: () => MessageInitShape<typeof HeartbeatSchema>): void {
    clearTimeout(this.#deadline);
    clearInterval(this.#heartbeats);
    this.#heartbeat = heartbeat;
    this.#heartbeats = setInterval(() => {
      if (++this.#silentBeats > SILENT_HEARTBEATS_MAX) this.end(new ServerSilent("the server fell silent"));
      else this.sendHeartbeat();
    }, intervalMs);
  }

  sendHeartbeat(): void {
    if (this.#heartbeat) this.send("heartbeat", { case: "heartbeat", value: this.#heartbeat() });
  }

  heard(): void {
    this.#silentBeats = 0;
  }

  /** Sends what is unsent and closes this side of the stream, which the server answers by closing its own. */
  leave(): void {
    if (this.signal.aborted) return;
    const end = (): void => this.end(new Error("the agent is stopping"));
    this.#leaving = true;
    this.#wake?.();
    if (this.#heartbeats) this.#deadline = setTimeout(end, LEAVE_MS_MAX);
    else end();
  }

  end(why: unknown): void {
    clearTimeout(this.#deadline);
    clearInterval(this.#heartbeats);
    this.#abort.abort(why);
    this.#wake?.();
  }
}
