import { Socket } from "node:net";
import { setTimeout } from "node:timers/promises";
import pg from "pg";
import { messageOf } from "../../model/text.js";
import { PooledConnection, QUERY_MS_MAX, sqlStateOf, withoutSecrets } from "./connection.js";
import { CheckedClient } from "./login.js";
import type { Server, Target } from "./settings.js";

/** pg gives this error no code. package.json pins pg's minor version, and a test fails if the text changes. */
export const NO_TLS = "The server does not support SSL connections";
/** The codes that a retry cannot mend: a wrong password, a missing privilege, a certificate that fails its check. */
export const PERMANENT_FAILURE = /^28|^42501|CERT|CRL|SIGNATURE/;
/** Each try costs a standby a process and a login, so a replica that polls must not try again at once. */
const WRONG_SERVER_PAUSE_MS = 200;

const SESSION_SETTINGS = [
  // Every query goes by the primary key. A plan made while a table was small would otherwise go on scanning it.
  "SET enable_seqscan = off",
  "SET enable_hashjoin = off",
  "SET enable_mergejoin = off",
  "SET plan_cache_mode = force_generic_plan",
  "SET jit = off",
  "SET bytea_output = hex",
  // An acknowledged write is on disk, whatever the database's default. Stronger settings are left alone.
  "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
].join("; ");

const SESSION = `SELECT pg_backend_pid() AS pid, pg_is_in_recovery() AS standby,
  current_setting('transaction_read_only') = 'on' AS "readOnly"`;

interface SessionRow {
  readonly pid: number;
  readonly standby: boolean;
  readonly readOnly: boolean;
}

/** What connections are for. Each purpose has its own, so that none waits for another's. */
export interface Purpose {
  /** Their name in `pg_stat_activity`. */
  readonly name: string;
  readonly connectionsMax: number;
}

interface DatabaseOptions {
  readonly connectMs?: number;
  /** Runs on each new connection, before its first loan. */
  readonly onConnected?: (connection: PooledConnection, purpose: Purpose) => Promise<void>;
}

class WrongServer extends Error {}

/**
 * Lends connections to whichever of the target's servers is the primary. A server is judged when a connection to
 * it opens. That is enough, because a primary becomes a standby only by a restart, which closes its connections.
 */
export class Database {
  readonly #pools = new Map<string, pg.Pool>();
  /** pg leaves a socket open when it gives up on logging in, and that holds one of the database's connections. */
  readonly #sockets = new Set<Socket>();
  readonly #withoutTls = new Set<Server>();
  readonly #known = new WeakMap<pg.PoolClient, { connection: PooledConnection; generation: number }>();
  /** Moves on when a connection breaks. Older ones are then not lent again, since they lead to the same server. */
  #generation = 0;
  /** The index of the server that worked last. */
  #current = 0;
  #closed = false;

  constructor(
    private readonly target: Target,
    private readonly options: DatabaseOptions,
  ) {}

  async borrow(purpose: Purpose): Promise<PooledConnection> {
    const servers = [...this.target.servers.entries()];
    const failures = new Map<Server, unknown>();
    for (const [index, server] of [...servers.slice(this.#current), ...servers.slice(0, this.#current)]) {
      try {
        const connection = await this.#borrowFrom(server, purpose);
        this.#current = index;
        return connection;
      } catch (error) {
        failures.set(server, error);
      }
    }
    const errors = [...failures.values()];
    if (errors.some((error) => error instanceof WrongServer)) await setTimeout(WRONG_SERVER_PAUSE_MS);
    if (errors.length === 1) throw withoutSecrets(errors[0]);
    const message = [...failures].map(([{ name }, error]) => `${name}: ${messageOf(error)}`).join("; ");
    const code = errors.map(sqlStateOf).find((each) => PERMANENT_FAILURE.test(each));
    throw Object.assign(new Error(message), { code });
  }

  /** Runs one query outside any transaction. */
  async query<Row>(purpose: Purpose, ...query: Parameters<PooledConnection["query"]>): Promise<Row[]> {
    const connection = await this.borrow(purpose);
    return connection.query<Row>(...query).finally(() => connection.release(false));
  }

  /** Destroys the sockets, because an orderly close would wait for ever on a stalled connection. */
  close(): void {
    this.#closed = true;
    for (const pool of this.#pools.values()) void pool.end();
    this.#pools.clear();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #borrowFrom(server: Server, purpose: Purpose): Promise<PooledConnection> {
    for (;;) {
      const client = await this.#poolOf(server, purpose)
        .connect()
        .catch((error: unknown) => {
          if (messageOf(error) !== NO_TLS || !this.target.tlsOptional) throw error;
          this.#withoutTls.add(server);
          return this.#poolOf(server, purpose).connect();
        });
      const known = this.#known.get(client);
      if (!known) return this.#setUp(client, purpose);
      if (known.generation === this.#generation) return known.connection;
      known.connection.discard();
    }
  }

  async #setUp(client: pg.PoolClient, purpose: Purpose): Promise<PooledConnection> {
    const generation = this.#generation;
    const connection = new PooledConnection(client, () => {
      if (this.#known.has(client) && generation === this.#generation) this.#generation++;
    });
    connection.timeoutMs = this.options.connectMs ?? QUERY_MS_MAX;
    try {
      if (client instanceof CheckedClient) client.checkLogin();
      const [{ pid, ...state }] = (await connection.query<SessionRow>(
        `SET application_name = '${purpose.name}'; ${SESSION_SETTINGS}; ${SESSION}`,
      )) as [SessionRow];
      const fault = this.target.faultOf(state);
      if (fault) throw new WrongServer(fault);
      connection.backendPid = pid;
      await this.options.onConnected?.(connection, purpose);
    } catch (error) {
      connection.discard();
      throw error;
    }
    this.#known.set(client, { connection, generation });
    return connection;
  }

  #poolOf(server: Server, { name, connectionsMax }: Purpose): pg.Pool {
    if (this.#closed) throw new Error("the store is closed");
    const key = `${name} ${this.target.servers.indexOf(server)}`;
    const existing = this.#pools.get(key);
    if (existing) return existing;
    const { login } = this.target;
    const configOf = (): pg.ClientConfig => ({
      ...server.config,
      ...(this.#withoutTls.has(server) && { ssl: false }),
      stream: () => this.#socketTo(server),
      keepAlive: true,
      pipeline: true,
    });
    const pool = new pg.Pool({
      Client: class extends CheckedClient {
        constructor() {
          super(configOf(), login);
        }
      },
      max: connectionsMax,
      connectionTimeoutMillis: this.options.connectMs ?? QUERY_MS_MAX,
      idleTimeoutMillis: 60_000,
    });
    // An idle connection's failure shows at its next query. Do not log these errors: they hold the password.
    pool.on("error", () => undefined);
    pool.on("connect", (client) => client.on("error", () => undefined));
    this.#pools.set(key, pool);
    return pool;
  }

  #socketTo({ address }: Server): Socket {
    const socket: Socket = new Socket().once("close", () => this.#sockets.delete(socket));
    this.#sockets.add(socket);
    if (!address) return socket;
    // pg has no hostaddr. It dials the host's name, which it also needs for the certificate and the password file.
    const connect = socket.connect.bind(socket);
    return Object.assign(socket, { connect: (port: number) => connect(port, address) });
  }
}
