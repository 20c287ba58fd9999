import { type Client, createClient } from "@connectrpc/connect";
import { Control, WorkerService } from "../../gen/ateapi/service_pb.js";
import { AccessService } from "../../gen/berth/v1/access_pb.js";
import { AgentService } from "../../gen/berth/v1/agent_pb.js";
import { CapacityService } from "../../gen/berth/v1/capacity_pb.js";
import { EventService } from "../../gen/berth/v1/event_pb.js";
import { FleetService } from "../../gen/berth/v1/fleet_pb.js";
import { LogService } from "../../gen/berth/v1/log_pb.js";
import { QuotaService } from "../../gen/berth/v1/quota_pb.js";
import { RecoveryService } from "../../gen/berth/v1/recovery_pb.js";
import { SecretService } from "../../gen/berth/v1/secret_pb.js";
import { SettingsService } from "../../gen/berth/v1/settings_pb.js";
import { SnapshotService } from "../../gen/berth/v1/snapshot_pb.js";
import { SurveyService } from "../../gen/berth/v1/survey_pb.js";
import { UsageService } from "../../gen/berth/v1/usage_pb.js";
import { WarmPoolService } from "../../gen/berth/v1/warm_pool_pb.js";
import { WatchService } from "../../gen/berth/v1/watch_pb.js";
import { isLoopbackAddress, parseServerAddresses } from "./address.js";
import { Connection } from "./connection.js";
import { type CredentialOptions, Credentials } from "./credentials.js";
import { Replicas } from "./replicas.js";
import { tracedTransport } from "./traced-transport.js";
import { createReplicaTransport } from "./transport.js";

/** Far longer than a healthy call takes, so that only a server that has stopped answering meets it. */
const CALL_TIMEOUT_MS_DEFAULT = 30_000;

export interface BerthClientOptions extends CredentialOptions {
  /** The server's gRPC address as `HOST:PORT`, or those of its replicas: an array, or separated by commas. */
  readonly server: string | readonly string[];
  /**
   * The deadline of a unary call that sets none of its own: 30 seconds by default. A resume's `queueSeconds`
   * are added to it, and so are two hours for a call that takes a checkpoint. Streams have none.
   */
  readonly timeoutMs?: number;
}

/** Berth's services. A call that fails rejects with a `ConnectError`. */
export interface BerthClient {
  readonly control: Client<typeof Control>;
  readonly workerService: Client<typeof WorkerService>;
  readonly fleet: Client<typeof FleetService>;
  readonly survey: Client<typeof SurveyService>;
  readonly capacity: Client<typeof CapacityService>;
  readonly warmPools: Client<typeof WarmPoolService>;
  readonly recovery: Client<typeof RecoveryService>;
  readonly access: Client<typeof AccessService>;
  readonly settings: Client<typeof SettingsService>;
  readonly secrets: Client<typeof SecretService>;
  readonly snapshots: Client<typeof SnapshotService>;
  readonly quotas: Client<typeof QuotaService>;
  readonly usage: Client<typeof UsageService>;
  readonly events: Client<typeof EventService>;
  readonly logs: Client<typeof LogService>;
  readonly watch: Client<typeof WatchService>;
  readonly agent: Client<typeof AgentService>;
  /** Aborted by the next `close`, which tells watches to stop reconnecting. */
  readonly closed: AbortSignal;
  /**
   * Drops the connections, and with them any call in flight. A later call starts at the next address.
   * An idle client does not keep a process alive.
   */
  close(): void;
}

/**
 * Makes a client that connects at its first call, and again after a lost connection. It stays with one
 * address while that works. A call that fails there goes to the next only if it is certain to have changed
 * nothing (see `outcomeUnknown`), or to go on waiting for its operation when a server stops.
 *
 * Credential files are read now, which throws if one is bad, and again when they change. A change ends open
 * streams with UNAVAILABLE, so that they are opened again before the old credential expires.
 */
export function createBerthClient(options: BerthClientOptions): BerthClient {
  const addresses = parseServerAddresses(options.server);
  const credentials = new Credentials(options);
  const exposed = addresses.find((address) => !isLoopbackAddress(address));
  if (credentials.token !== undefined && !credentials.secure && exposed !== undefined) {
    throw new TypeError(
      `a token is not sent in the clear to ${exposed}, which is not loopback; turn TLS on with --ca or --tls`,
    );
  }
  const alone = addresses.length === 1;
  const replicas = new Replicas(addresses.map((address) => new Connection(address, credentials, { alone })));
  const transport = tracedTransport(
    createReplicaTransport(replicas, credentials, options.timeoutMs ?? CALL_TIMEOUT_MS_DEFAULT),
  );
  return {
    control: createClient(Control, transport),
    workerService: createClient(WorkerService, transport),
    fleet: createClient(FleetService, transport),
    survey: createClient(SurveyService, transport),
    capacity: createClient(CapacityService, transport),
    warmPools: createClient(WarmPoolService, transport),
    recovery: createClient(RecoveryService, transport),
    access: createClient(AccessService, transport),
    settings: createClient(SettingsService, transport),
    secrets: createClient(SecretService, transport),
    snapshots: createClient(SnapshotService, transport),
    quotas: createClient(QuotaService, transport),
    usage: createClient(UsageService, transport),
    events: createClient(EventService, transport),
    logs: createClient(LogService, transport),
    watch: createClient(WatchService, transport),
    agent: createClient(AgentService, transport),
    get closed() {
      return replicas.closed;
    },
    close() {
      replicas.close();
      credentials.dropListeners();
    },
  };
}
