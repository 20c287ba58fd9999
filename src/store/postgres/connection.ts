import pg from "pg";
import { messageOf } from "../../model/text.js";

/** Timed by the client, because the server's own timeout could not reach us over a stalled connection. */
export const QUERY_MS_MAX = 5000;
/** Each costs the backend memory, and batches can touch very many combinations of tables. */
const PREPARED_STATEMENTS_MAX = 256;

/**
 * The SQLSTATEs after which a session is of no more use: it has ended, or (25006) its server takes no writes.
 * The severity FATAL says the first too, but a server may translate that word.
 */
const SESSION_UNUSABLE = /^(08|57P|25P03|25006)/;

/** One connection, on loan from a pool. */
export class PooledConnection {
  /** The id of the server's process. A pooler would give the client another, so the server is asked. */
  backendPid = 0;
  timeoutMs = QUERY_MS_MAX;
  readonly #prepared = new Set<string>();
  /** One for each query in flight. */
  readonly #timeouts = new Set<NodeJS.Timeout>();
  /** Set by a failure after which the connection cannot be used again. */
  #broken = false;

  constructor(
    private readonly client: pg.PoolClient,
    private readonly onBroken: () => void,
  ) {}

  /** The rows of the last statement. Given a `name`, the statement is prepared once for each connection. */
  async query<Row>(text: string, values?: unknown[], name?: string): Promise<Row[]> {
    if (this.#broken) throw new Error("the connection to PostgreSQL is broken");
    if (name && this.#prepared.size < PREPARED_STATEMENTS_MAX) this.#prepared.add(name);
    const timeout = setTimeout(() => {
      this.client.connection.stream.destroy(new Error("timeout while waiting for PostgreSQL's answer"));
    }, this.timeoutMs);
    this.#timeouts.add(timeout);
    try {
      const query = { text, values, name: name && this.#prepared.has(name) ? name : undefined };
      return ([await this.client.query(query)].flat().at(-1)?.rows ?? []) as Row[];
    } catch (error) {
      if (!(error instanceof pg.DatabaseError) || SESSION_UNUSABLE.test(sqlStateOf(error))) {
        this.#broken = true;
        this.onBroken();
      }
      throw withoutSecrets(error);
    } finally {
      clearTimeout(timeout);
      this.#timeouts.delete(timeout);
    }
  }

  /** Sends the queries that `start` makes in one write, and so in one round trip. The server runs them in order. */
  together<const Queries extends readonly unknown[]>(
    start: () => Queries,
  ): Promise<{ [Index in keyof Queries]: Awaited<Queries[Index]> }> {
    const { stream } = this.client.connection;
    stream.cork();
    try {
      return Promise.all(start());
    } finally {
      stream.uncork();
    }
  }

  /** Starts the timeouts of the queries in flight afresh. */
  extendTimeout(): void {
    for (const timeout of this.#timeouts) timeout.refresh();
  }

  /** Returns the connection, after ending any transaction. One that cannot be trusted is closed instead. */
  async release(inTransaction: boolean): Promise<void> {
    if (inTransaction) await this.query("ROLLBACK").catch(() => (this.#broken = true));
    this.client.release(this.#broken);
  }

  /** Closes the connection instead of returning it. */
  discard(): void {
    this.client.release(true);
  }
}

export function sqlStateOf(error: unknown): string {
  return (error as { code?: string }).code ?? "";
}

/** Keeps an error's message and code, and drops the rest, which can quote rows or hold the connection. */
export function withoutSecrets(error: unknown): Error {
  return Object.assign(new Error(messageOf(error)), { code: sqlStateOf(error) });
}
