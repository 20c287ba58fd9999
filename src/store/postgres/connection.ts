import { Socket } from "node:net";
import pg from "pg";
import { messageOf } from "../../model/text.js";

/** Timed by the client, because the server's own timeout could not reach us over a stalled connection. */
export const QUERY_MS_MAX = 5000;

/** The SQLSTATEs that end a session. The severity FATAL says the same, but a server may translate that word. */
const SESSION_ENDED = /^(08|57P|25P03)/;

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

/** One connection, on loan from a pool. */
export class PooledConnection {
  /** Set by a failure after which nobody knows what state the connection is in. */
  #broken = false;

  constructor(
    private readonly client: pg.PoolClient,
    public timeoutMs: number,
  ) {}

  /** The rows of the last statement. Given a `name`, the statement is prepared once for each connection. */
  async query<Row>(text: string, values?: unknown[], name?: string): Promise<Row[]> {
    if (this.#broken) throw new Error("the connection to PostgreSQL is broken");
    try {
      const query = { text, values, name, query_timeout: this.timeoutMs };
      return ([await this.client.query(query)].flat().at(-1)?.rows ?? []) as Row[];
    } catch (error) {
      this.#broken = !(error instanceof pg.DatabaseError) || SESSION_ENDED.test(sqlStateOf(error));
      throw withoutSecrets(error);
    }
  }

  /** Returns the connection, after ending any transaction. One that cannot be trusted is closed instead. */
  async release(inTransaction: boolean): Promise<void> {
    if (inTransaction) await this.query("ROLLBACK").catch(() => (this.#broken = true));
    this.client.release(this.#broken);
  }
}

/** A bounded set of connections for one purpose, which is also their name in `pg_stat_activity`. */
export class ConnectionPool {
  readonly #pool: pg.Pool;
  /** pg leaves a socket open when it gives up on logging in, and that holds one of the database's connections. */
  readonly #sockets = new Set<Socket>();
  readonly #configured = new WeakSet<pg.PoolClient>();

  constructor(
    config: pg.ClientConfig,
    private readonly purpose: string,
    max: number,
    connectMs = QUERY_MS_MAX,
  ) {
    this.#pool = new pg.Pool({
      ...config,
      max,
      stream: () => {
        const socket: Socket = new Socket().once("close", () => this.#sockets.delete(socket));
        this.#sockets.add(socket);
        return socket;
      },
      keepAlive: true,
      connectionTimeoutMillis: connectMs,
      idleTimeoutMillis: 60_000,
    });
    // An idle connection's failure shows at its next query. Do not log these errors: they hold the password.
    this.#pool.on("error", () => undefined);
    this.#pool.on("connect", (client) => client.on("error", () => undefined));
  }

  async borrow(timeoutMs = QUERY_MS_MAX): Promise<PooledConnection> {
    const client = await this.#pool
      .connect()
      .catch((error: unknown) => Promise.reject(withoutSecrets(error)));
    const connection = new PooledConnection(client, timeoutMs);
    if (this.#configured.has(client)) return connection;
    try {
      await connection.query(`SET application_name = '${this.purpose}'; ${SESSION_SETTINGS}`);
    } catch (error) {
      client.release(true);
      throw error;
    }
    this.#configured.add(client);
    return connection;
  }

  /** Destroys the sockets, because an orderly close would wait for ever on a stalled connection. */
  close(): void {
    void this.#pool.end();
    for (const socket of this.#sockets) socket.destroy();
  }
}

export function sqlStateOf(error: unknown): string {
  return (error as { code?: string }).code ?? "";
}

/** Keeps an error's message and code, and drops the rest, which can quote rows or hold the connection. */
function withoutSecrets(error: unknown): Error {
  return Object.assign(new Error(messageOf(error)), { code: sqlStateOf(error) });
}
