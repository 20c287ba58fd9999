import { type Client, createClient, type Transport } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { Control, WorkerService } from "../../gen/ateapi/service_pb.js";
import { AgentService } from "../../gen/berth/v1/agent_pb.js";
import { FleetService } from "../../gen/berth/v1/fleet_pb.js";
import { WatchService } from "../../gen/berth/v1/watch_pb.js";
import { checkServerAddress } from "./address.js";
import { SessionManager } from "./sessions.js";

/** Far longer than a healthy call takes, so that only a server that has stopped answering meets it. */
const CALL_TIMEOUT_MS_DEFAULT = 30_000;

/** A quiet watch looks just like a frozen server. After this long a ping asks, and after as long again the calls fail. */
const SILENCE_MS_MAX = 20_000;

export interface BerthClientOptions {
  /** The server's gRPC address, as `HOST:PORT`. */
  readonly server: string;
  /** The deadline of a unary call that sets none of its own: 30 seconds by default. Streams have none. */
  readonly timeoutMs?: number;
}

/** Berth's services on one connection. A call that fails rejects with a `ConnectError`. */
export interface BerthClient {
  readonly control: Client<typeof Control>;
  readonly workerService: Client<typeof WorkerService>;
  readonly fleet: Client<typeof FleetService>;
  readonly watch: Client<typeof WatchService>;
  readonly agent: Client<typeof AgentService>;
  /** Aborted by the next `close`, so that what would reconnect knows not to. */
  readonly closed: AbortSignal;
  /** Drops the connection, and with it any call in flight. An idle client does not keep a process alive. */
  close(): void;
}

/** Makes a client that connects at its first call, and again after a lost connection. It retries nothing. */
export function createBerthClient(options: BerthClientOptions): BerthClient {
  checkServerAddress(options.server);
  const baseUrl = `http://${options.server}`;
  const sessionManager = new SessionManager(baseUrl, {
    pingIntervalMs: SILENCE_MS_MAX,
    pingTimeoutMs: SILENCE_MS_MAX,
  });
  let closing = new AbortController();
  const transport = withUnaryDeadline(
    createGrpcTransport({ baseUrl, sessionManager }),
    options.timeoutMs ?? CALL_TIMEOUT_MS_DEFAULT,
  );
  return {
    control: createClient(Control, transport),
    workerService: createClient(WorkerService, transport),
    fleet: createClient(FleetService, transport),
    watch: createClient(WatchService, transport),
    agent: createClient(AgentService, transport),
    get closed() {
      return closing.signal;
    },
    close() {
      closing.abort();
      closing = new AbortController();
      sessionManager.abort();
    },
  };
}

/** The transport's own default would also cut streams short. */
function withUnaryDeadline(transport: Transport, defaultMs: number): Transport {
  return {
    unary: (method, signal, timeoutMs, ...rest) =>
      transport.unary(method, signal, timeoutMs ?? defaultMs, ...rest),
    stream: (...call) => transport.stream(...call),
  };
}
