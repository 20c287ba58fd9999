import { Socket } from "node:net";
import pg from "pg";
import { messageOf } from "../../model/text.js";

/** Timed here and not by the server, which a stalled link would keep from saying so. */
export const QUERY_MS_MAX = 5000;

/** Told by the error's code, since a server that speaks another language translates its severity. */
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
export class Link {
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
      throw plain(error);
    }
  }

  /** Returns the connection, after ending any transaction. One that cannot be trusted is closed instead. */
  async release(inTransaction: boolean): Promise<void> {
    if (inTransaction) await this.query("ROLLBACK").catch(() => (this.#broken = true));
    this.client.release(this.#broken);
  }
}

/** A bounded set of connections for one purpose, which is also their name in `pg_stat_activity`. */
export class Links {
  readonly #pool: pg.Pool;
  /** pg leaves a socket open when it gives up on logging in, and that holds one of the database's connections. */
  readonly #sockets = new Set<Socket>();
  readonly #prepared = new WeakSet<pg.PoolClient>();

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
    // A connection that fails while nothing runs on it shows at the next query. These errors carry the password.
    this.#pool.on("error", ignore);
    this.#pool.on("connect", (client) => client.on("error", ignore));
  }

  async borrow(timeoutMs = QUERY_MS_MAX): Promise<Link> {
    const client = await this.#pool.connect().catch((error: unknown) => Promise.reject(plain(error)));
    const link = new Link(client, timeoutMs);
    if (this.#prepared.has(client)) return link;
    try {
      await link.query(`SET application_name = '${this.purpose}'; ${SESSION_SETTINGS}`);
    } catch (error) {
      client.release(true);
      throw error;
    }
    this.#prepared.add(client);
    return link;
  }

  /** Does not wait for goodbyes, which a stalled link would never carry. */
  close(): void {
    void this.#pool.end();
    for (const socket of this.#sockets) socket.destroy();
  }
}

export function sqlStateOf(error: unknown): string {
  return (error as { code?: string }).code ?? "";
}

/** Keeps an error's message and code, and drops the rest, which can quote rows or hold the connection. */
function plain(error: unknown): Error {
  return Object.assign(new Error(messageOf(error)), { code: sqlStateOf(error) });
}

function ignore(): void {
  // See the callers.
}
