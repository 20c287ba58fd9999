import type { Duplex } from "node:stream";
import type { EnterActorResponse } from "../../../gen/berth/v1/access_pb.js";
import { QUEUE_SECONDS_MAX } from "../../model/duration.js";
import type { Ref } from "../../model/refs.js";
import type { BerthClient } from "../client.js";
import { connectToPort } from "./agent-port.js";
import { EntranceCache } from "./entrance-cache.js";

/** The server may wait out a suspend and then a resume, and gives each up to an hour more while bytes move. */
export const ENTER_MS_DEFAULT = 130 * 60_000;
/** Well within the life of a grant. A change to the actor's variables is seen after this long. */
const ENTRANCE_AGE_MS_MAX = 60_000;

export interface ConnectorOptions {
  /** Refuses an actor that is SUSPENDED, rather than resume it. */
  readonly noWake?: boolean;
  /** How long a resume may wait for room in a full fleet. */
  readonly queueSeconds?: number;
  /** The deadline of each call to the server. By default it is longer than the server's own deadlines. */
  readonly timeoutMs?: number;
}

/** Makes connections to the ports of one actor, wherever it runs, and wakes it if it is suspended. */
export class SandboxConnector {
  readonly #entrances: EntranceCache<EnterActorResponse>;

  constructor(client: Pick<BerthClient, "access">, { atespace, name }: Ref, options: ConnectorOptions = {}) {
    const { noWake, queueSeconds = 0 } = options;
    const timeoutMs =
      options.timeoutMs ?? ENTER_MS_DEFAULT + 1000 * Math.min(queueSeconds, QUEUE_SECONDS_MAX);
    const request = { actor: { atespace, name }, noWake, queueSeconds };
    this.#entrances = new EntranceCache(
      (signal) => client.access.enterActor(request, { signal, timeoutMs }),
      ENTRANCE_AGE_MS_MAX,
    );
  }

  /** The server's answer, which may be up to a minute old: the actor need not be running still. */
  enter(signal?: AbortSignal): Promise<EnterActorResponse> {
    return this.#entrances.get(signal);
  }

  /**
   * A connection to a port on the sandbox's loopback. It ends when the workload's side does, unless
   * `allowHalfOpen` is set on it. Rejects with the server's `ConnectError`, or with an `AgentPortError`.
   * `signal` counts only until the connection is made.
   */
  connect(port: number, signal?: AbortSignal): Promise<Duplex> {
    return this.#entrances.use((entrance) => connectToPort(entrance, port, signal), signal);
  }
}
