// Nothing here imports vitest: the fault run uses it too.
import { type Cluster, type ClusterOptions, sql, startPostgres } from "./postgres.js";
import { type Proxy, startProxy } from "./proxy.js";

/** Starts a primary and a streaming standby, behind one loopback address that leads to the primary. */
export async function startPostgresPair({ settings, ...rest }: ClusterOptions = {}): Promise<PostgresPair> {
  // The first keeps what a demoted primary needs to catch up. The second has a standby look for its primary often.
  const options = {
    ...rest,
    settings: { wal_keep_size: "256MB", wal_retrieve_retry_interval: 50, ...settings },
  };
  const primary = await startPostgres(options);
  try {
    const standby = await startPostgres({ ...options, standbyOf: primary });
    return new PostgresPair(primary, standby, await startProxy(primary.port));
  } catch (error) {
    await primary.remove();
    throw error;
  }
}

export class PostgresPair {
  /** What `--db` takes. It stays the same through every swap. */
  readonly url: string;

  constructor(
    public primary: Cluster,
    public standby: Cluster,
    readonly address: Proxy,
  ) {
    this.url = address.reroute(primary.url);
  }

  /**
   * A planned switchover, which loses no commit. The old primary comes back as the standby, and the address
   * leads to it until `moveAddress` is called.
   */
  async swap(): Promise<void> {
    const { primary, standby } = this;
    await this.#standbyStreams();
    // A primary that is stopped in good order first sends its standby all that it has.
    await primary.stop("fast");
    await standby.promote();
    await primary.demote(standby);
    await primary.start();
    [this.primary, this.standby] = [standby, primary];
  }

  /** Has new connections go to the primary. Those that are open stay where they are. */
  moveAddress(): void {
    this.address.targetPort = this.primary.port;
  }

  async remove(): Promise<void> {
    await Promise.all([this.address.close(), this.primary.remove(), this.standby.remove()]);
  }

  async #standbyStreams(): Promise<void> {
    await sql(
      this.primary.url,
      `SET statement_timeout = '60s';
      DO 'BEGIN
        WHILE NOT EXISTS (SELECT FROM pg_stat_replication WHERE state = ''streaming'') LOOP
          PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
        END LOOP;
      END'`,
    );
  }
}
