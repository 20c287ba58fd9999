// Nothing here imports vitest: the fault run and the benchmark start clusters too.
import { type ChildProcess, execFile, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { chown, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { freePort } from "./free-port.js";

const DEBIAN_VERSIONS = "/usr/lib/postgresql";
const PROGRAMS = ["initdb", "postgres", "pg_basebackup", "pg_dump", "psql"];
/** Another program may take the port between its being found free and PostgreSQL's binding it. */
const PORT_ATTEMPTS_MAX = 3;
/** Enough for a recovery after a crash on a busy machine. */
const START_MS_MAX = 60_000;
const LOG_CHARACTERS_KEPT = 20_000;

/** `fast` rolls back and checkpoints. `immediate` does neither, so the next start recovers as from a crash. */
const STOP_SIGNALS = { fast: "SIGINT", immediate: "SIGQUIT" } as const;
type StopMode = keyof typeof STOP_SIGNALS;

export interface ClusterOptions {
  /** Whether a commit waits for the disk. Without, it survives PostgreSQL's crash but not the machine's. */
  readonly durable?: boolean;
  /** Further lines of postgresql.conf. */
  readonly settings?: Readonly<Record<string, string | number>>;
  /** Written into the data directory, by name: pg_hba.conf, server.key and the like. */
  readonly files?: Readonly<Record<string, string>>;
  /** Makes it a copy of this cluster, which it then follows as a streaming standby. */
  readonly standbyOf?: Cluster;
}

/** The directory of PostgreSQL's server programs, if they are installed. */
export function findPostgres(): string | undefined {
  const configured = spawnSync("pg_config", ["--bindir"], { encoding: "utf8" }).stdout?.trim();
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  return [
    configured,
    ...(process.env.PATH ?? "").split(delimiter),
    ...versions.sort((a, b) => Number(b) - Number(a)).map((each) => join(DEBIAN_VERSIONS, each, "bin")),
  ].find((directory) => directory && PROGRAMS.every((name) => existsSync(join(directory, name))));
}

/** Starts a throw-away cluster on a free loopback port. Its superuser `berth` needs no password. */
export async function startPostgres(options: ClusterOptions = {}): Promise<Cluster> {
  const programs = findPostgres();
  if (!programs) throw new Error("PostgreSQL's server programs are not installed");
  const cluster = new Cluster(programs, await mkdtemp(join(tmpdir(), "berth-postgres-")));
  try {
    await cluster.create(options);
  } catch (error) {
    await cluster.remove();
    throw error;
  }
  return cluster;
}

/** Runs SQL on a connection of its own, and returns the rows of the last statement. */
export async function sql<Row = Record<string, unknown>>(url: string, text: string): Promise<Row[]> {
  const client = new pg.Client({ connectionString: url, ssl: false }).on("error", () => undefined);
  await client.connect();
  try {
    return [await client.query(text)].flat().at(-1)!.rows as Row[];
  } finally {
    await client.end();
  }
}

export class Cluster {
  port = 0;
  /** The end of the server's log. */
  log = "";
  readonly #programs: string;
  readonly #directory: string;
  readonly #owner = unprivilegedOwner();
  #server: ChildProcess | undefined;

  constructor(programs: string, directory: string) {
    this.#programs = programs;
    this.#directory = directory;
  }

  /** What `--db` takes. */
  get url(): string {
    return `postgres://berth@127.0.0.1:${this.port}/postgres`;
  }

  get pid(): number | undefined {
    return this.#server?.pid;
  }

  async create({ durable = false, settings = {}, files = {}, standbyOf }: ClusterOptions): Promise<void> {
    await this.#handOver(this.#directory);
    if (standbyOf) await this.#run("pg_basebackup", `--dbname=${standbyOf.url}`, "--checkpoint=fast");
    else await this.#run("initdb", "--username=berth", "--auth=trust", "--encoding=UTF8", "--locale=C");
    const all = {
      listen_addresses: "127.0.0.1",
      unix_socket_directories: "",
      fsync: durable ? "on" : "off",
      full_page_writes: durable ? "on" : "off",
      ...settings,
    };
    const lines = Object.entries(all).map(([name, value]) => `${name} = '${value}'\n`);
    for (const [name, text] of Object.entries({ ...files, "postgresql.auto.conf": lines.join("") }))
      await this.#write(name, text);
    if (standbyOf) await this.demote(standbyOf);
    for (let attempt = 1; ; attempt++) {
      this.port = await freePort();
      try {
        return await this.start();
      } catch (error) {
        if (attempt === PORT_ATTEMPTS_MAX || !this.log.includes("could not bind")) throw error;
      }
    }
  }

  /** Starts a stopped cluster on the port that it had, and waits until it takes connections. */
  async start(): Promise<void> {
    if (this.#server) return;
    const server = spawn(join(this.#programs, "postgres"), ["-D", ".", "-p", String(this.port)], {
      ...this.#spawnOptions(),
      stdio: ["ignore", "ignore", "pipe"],
    });
    const abandon = () => server.kill(STOP_SIGNALS.immediate);
    const timer = setTimeout(abandon, START_MS_MAX);
    process.once("exit", abandon);
    this.#server = server;
    this.log = "";
    await new Promise<void>((resolve, reject) => {
      server.stderr.setEncoding("utf8").on("data", (text: string) => {
        this.log = (this.log + text).slice(-LOG_CHARACTERS_KEPT);
        if (/ready to accept (read-only )?connections/.test(this.log)) resolve();
      });
      server.once("error", reject).once("close", () => {
        process.off("exit", abandon);
        this.#server = undefined;
        reject(new Error(`PostgreSQL did not start:\n${this.log}`));
      });
    }).finally(() => clearTimeout(timer));
  }

  async stop(mode: StopMode = "fast"): Promise<void> {
    if (!this.#server) return;
    const closed = once(this.#server, "close");
    this.#server.kill(STOP_SIGNALS[mode]);
    await closed;
  }

  async restart(mode: StopMode = "fast"): Promise<void> {
    await this.stop(mode);
    await this.start();
  }

  /** Has a stopped cluster start as a standby of `primary`. It must hold no commit that `primary` lacks. */
  async demote(primary: Cluster): Promise<void> {
    await this.#write("standby.signal", "");
    await this.#write("postgresql.conf", `primary_conninfo = '${primary.url}'\n`, "a");
  }

  async promote(): Promise<void> {
    await sql(this.url, "SELECT pg_promote()");
  }

  /** Stops the cluster and deletes its files. */
  async remove(): Promise<void> {
    await this.stop("immediate");
    await rm(this.#directory, { recursive: true, force: true });
  }

  /** The environment is left out: its PG* variables would steer the server, and its locale translate the log. */
  #spawnOptions() {
    return { ...this.#owner, cwd: this.#directory, env: { PATH: process.env.PATH, LC_ALL: "C" } };
  }

  /** Runs a program that fills the data directory. */
  async #run(program: string, ...flags: string[]): Promise<void> {
    const args = [...flags, "--no-sync", `--pgdata=${this.#directory}`];
    await promisify(execFile)(join(this.#programs, program), args, this.#spawnOptions());
  }

  async #write(name: string, text: string, flag = "w"): Promise<void> {
    await writeFile(join(this.#directory, name), text, { mode: 0o600, flag });
    await this.#handOver(join(this.#directory, name));
  }

  async #handOver(path: string): Promise<void> {
    if (this.#owner) await chown(path, this.#owner.uid, this.#owner.gid);
  }
}

/** PostgreSQL refuses to run as root, so root lends it another account. */
function unprivilegedOwner(): { uid: number; gid: number } | undefined {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string, user: string) => Number(spawnSync("id", [flag, user]).stdout.toString());
  const user = ["postgres", "nobody"].find((name) => id("-u", name) > 0);
  if (!user) throw new Error("PostgreSQL cannot run as root, and there is no user postgres or nobody");
  return { uid: id("-u", user), gid: id("-g", user) };
}
