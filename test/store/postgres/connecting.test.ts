import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import { openStore } from "../../../src/control/store.js";
import { runCli } from "../../cli/run-cli.js";
import { startBerth, test } from "../../support/berth.js";
import { type Cluster, sql, startPostgres } from "../../support/postgres.js";
import { outcome } from "../../support/refusals.js";
import { proxyTo, readiness } from "../../support/replicas.js";

const PASSWORD = "hunter2-secret";
/** `app` needs TLS and a password, and `certified` a certificate. `plain` sends its password as it is. */
const ACCESS = `host all berth 127.0.0.1/32 trust
hostssl all app 127.0.0.1/32 scram-sha-256
hostssl all plain 127.0.0.1/32 password
hostssl all certified 127.0.0.1/32 cert
`;

let cluster: Cluster;
let directory: string;
const file = (name) => join(directory, name);
const url = (query = "sslmode=require", login = `app:${PASSWORD}`) =>
  `postgres://${login}@127.0.0.1:${cluster.port}/postgres?${query}`;
const migrate = (db, timeout = "20s") => runCli(["store", "migrate", "--db", db, "--db-timeout", timeout]);
const WORKS = { code: 0, stderr: "" };

function certify(name, ...flags) {
  const key = [
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:prime256v1",
    "-nodes",
    "-keyout",
    `${name}.key`,
  ];
  const args = ["req", "-x509", ...key, "-subj", `/CN=${name}`, "-out", `${name}.crt`, ...flags];
  execFileSync("openssl", args, { cwd: directory, stdio: "pipe" });
}

beforeAll(async () => {
  directory = mkdtempSync(join(tmpdir(), "berth-tls-"));
  certify("server", "-addext", "subjectAltName=IP:127.0.0.1");
  certify("certified");
  const files = Object.fromEntries(
    ["server.crt", "server.key", "certified.crt"].map((name) => [name, readFileSync(file(name), "utf8")]),
  );
  cluster = await startPostgres({
    settings: { ssl: "on", ssl_ca_file: "certified.crt", ssl_max_protocol_version: "TLSv1.2" },
    files: { ...files, "pg_hba.conf": ACCESS },
  });
  await sql(
    cluster.url,
    `CREATE USER app PASSWORD '${PASSWORD}'; CREATE SCHEMA AUTHORIZATION app;
    CREATE USER plain PASSWORD '${PASSWORD}'; CREATE SCHEMA AUTHORIZATION plain;
    CREATE USER certified; CREATE SCHEMA AUTHORIZATION certified`,
  );
  return () => cluster.remove();
});
afterAll(() => rmSync(directory, { recursive: true }));

describe("TLS", () => {
  test.for(["prefer", "require", "verify-ca", "verify-full"])("is used with sslmode=%s", async (mode) => {
    const root = mode.startsWith("verify") ? `&sslrootcert=${file("server.crt")}` : "";
    expect(await migrate(url(`sslmode=${mode}${root}`))).toMatchObject(WORKS);
  });

  test("is not used with sslmode=disable", async () => {
    expect((await migrate(url("sslmode=disable"))).stderr).toContain("no encryption");
  });

  test.for(["require", "verify-ca", "verify-full"])(
    "with %s refuses another authority's server",
    async (mode) => {
      const { code, stderr } = await migrate(url(`sslmode=${mode}&sslrootcert=${file("certified.crt")}`));
      expect([code, stderr]).toEqual([1, expect.stringContaining("self-signed certificate")]);
    },
  );

  test("with verify-full refuses a name that the certificate lacks", async () => {
    const db = url(`sslmode=verify-full&sslrootcert=${file("server.crt")}`).replace("127.0.0.1", "localhost");
    expect((await migrate(db)).stderr).toContain("does not match certificate");
  });

  test("is done without, on a server that has none, only if it was merely preferred", async ({
    database,
  }) => {
    expect((await migrate(`${database.location}&sslmode=require`)).stderr).toContain("does not support SSL");
    const berth = await startBerth({ db: `${database.location}&sslmode=prefer` });
    expect(await outcome(berth.worker("w1"))).toBe("OK");
  });
});

describe("libpq's parameters", () => {
  const verified = () => `sslmode=verify-full&sslrootcert=${file("server.crt")}`;

  test.for([
    "channel_binding=require",
    "channel_binding=prefer",
    "require_auth=scram-sha-256",
    "require_auth=!password,!none",
    "target_session_attrs=read-write&load_balance_hosts=random",
    "ssl_min_protocol_version=TLSv1&sslsni=1&sslcompression=0&gssencmode=prefer&dbname=postgres",
    "application_name=x&connect_timeout=10&keepalives=1&keepalives_idle=30&client_encoding=UTF8&schema=public",
  ])("%s works", async (query) => {
    expect(await migrate(url(`sslmode=require&${query}`))).toMatchObject(WORKS);
  });

  test.for([
    ["channel_binding=require", "plain", "channel_binding=require, but"],
    ["channel_binding=require", "berth", "channel_binding=require, but"],
    ["require_auth=scram-sha-256", "plain", "way to log in, which is password"],
    ["require_auth=!none", "berth", "way to log in, which is none"],
    ["require_auth=md5", "app", "way to log in, which is scram-sha-256"],
    ["ssl_min_protocol_version=TLSv1.3", "app", "protocol version"],
  ])("%s refuses the server's terms for %s", async ([query, user, message]) => {
    const { code, stderr } = await migrate(url(`sslmode=require&${query}`, `${user}:${PASSWORD}`), "1s");
    expect([code, stderr]).toEqual([1, expect.stringContaining(message)]);
  });

  test("a server that is refused never gets the password", async () => {
    await migrate(url("sslmode=require&require_auth=scram-sha-256", "plain:wrong"));
    await migrate(url("sslmode=require", "app:wrong"));
    await expect.poll(() => cluster.log).toContain('password authentication failed for user "app"');
    expect(cluster.log).not.toContain('password authentication failed for user "plain"');
  });

  test.for([
    "gssencmode=require",
    "requirepeer=postgres",
    "service=berth",
    "sslcrldir=lists",
    "sslcertmode=require",
    "sslMode=require",
    "ssl=require",
    "sslcrl=lists.pem",
    "dbname=another",
    "replication=database",
    "require_auth=md5,!none",
    "target_session_attrs=standby",
    "channel_binding=required",
    "hostaddr=localhost",
    "port=1,2",
  ])("%s is refused by name", async (query) => {
    await expect(openStore(url(query))).rejects.toThrow(new RegExp(`\\(.*\\b${query.split("=")[0]}\\b`));
  });

  test("requiressl asks for TLS, and the variables stand in for parameters", async () => {
    expect(await migrate(url("requiressl=1"))).toMatchObject(WORKS);
    vi.stubEnv("PGCHANNELBINDING", "require");
    expect((await migrate(url("sslmode=require", "berth"))).stderr).toContain("channel_binding=require");
  });

  test("hostaddr is dialled, and the host's name is checked", async () => {
    const db = (query) => url(`${query}&hostaddr=127.0.0.1`).replace("@127.0.0.1", "@localhost");
    expect(await migrate(db("sslmode=require"))).toMatchObject(WORKS);
    expect((await migrate(db(verified()))).stderr).toContain("does not match certificate");
    const elsewhere = url("sslmode=require&hostaddr=127.0.0.1").replace("@127.0.0.1", "@127.0.0.2");
    expect(await migrate(elsewhere)).toMatchObject(WORKS);
  });

  test("hosts are tried in turn, and a failure names each", async () => {
    const listed = url(`sslmode=require&host=${directory},127.0.0.1`);
    expect(await migrate(listed)).toMatchObject(WORKS);
    const { stderr } = await migrate(listed.replace(PASSWORD, "wrong"));
    expect(stderr).toMatch(/1 attempt.*ENOENT.*; 127\.0\.0\.1:\d+: password authentication failed/);
  });

  test("sslcrl refuses a revoked certificate, wherever its list is in the file", async () => {
    writeFileSync(file("ca.conf"), "[ca]\ndefault_ca = own\n[own]\ndatabase = index\ndefault_md = sha256\n");
    writeFileSync(file("index"), "");
    const ca = (name, ...flags) =>
      execFileSync(
        "openssl",
        ["ca", "-config", "ca.conf", "-cert", `${name}.crt`, "-keyfile", `${name}.key`, ...flags],
        {
          cwd: directory,
          stdio: "pipe",
        },
      );
    function withLists() {
      const lists = ["certified", "server"].map((name) => ca(name, "-gencrl", "-crldays", "1"));
      writeFileSync(file("lists.pem"), Buffer.concat(lists));
      return migrate(url(`${verified()}&sslcrl=${file("lists.pem")}`));
    }
    expect(await withLists()).toMatchObject(WORKS);
    ca("server", "-revoke", "server.crt");
    expect((await withLists()).stderr).toContain("certificate revoked");
  });
});

describe("the PG variables", () => {
  function stub(variables) {
    const server = { PGHOST: "127.0.0.1", PGPORT: String(cluster.port), PGDATABASE: "postgres" };
    const tls = { PGSSLMODE: "verify-full", PGSSLROOTCERT: file("server.crt") };
    for (const [name, value] of Object.entries({ ...server, ...tls, ...variables })) vi.stubEnv(name, value);
  }

  test("fill in all that the URL leaves out", async () => {
    stub({ PGUSER: "app", PGPASSWORD: PASSWORD });
    const { stdout, ...rest } = await migrate("postgres://");
    expect(rest).toEqual(WORKS);
    expect(stdout).toContain(`postgres://app@127.0.0.1:${cluster.port}/postgres `);
  });

  test("name a client's certificate", async () => {
    stub({ PGUSER: "certified", PGSSLCERT: file("certified.crt"), PGSSLKEY: file("certified.key") });
    expect(await migrate("postgres://")).toMatchObject(WORKS);
  });

  test("name a file of passwords", async () => {
    writeFileSync(file("passwords"), `*:*:*:app:${PASSWORD}\n`, { mode: 0o600 });
    stub({ PGUSER: "app", PGPASSFILE: file("passwords") });
    expect(await migrate("postgres://")).toMatchObject(WORKS);
  });

  test("give way to the URL", async () => {
    stub({ PGUSER: "nobody", PGPASSWORD: "wrong", PGDATABASE: "absent", PGSSLMODE: "disable" });
    expect(await migrate(url())).toMatchObject(WORKS);
  });
});

test.for([
  ["a wrong password", () => url("sslmode=require", `app:not-${PASSWORD}`), "password authentication failed"],
  ["a wrong one as a parameter", () => url(`sslmode=require&password=not-${PASSWORD}`, "app"), "failed"],
  ["a missing privilege", () => url("sslmode=require&options=-csearch_path%3Dpublic"), "permission denied"],
  ["a bare slash in the password", () => url("", `app:1/${PASSWORD}`), "percent-encode"],
  ["a bare hash in the password", () => url("", `app:1#${PASSWORD}`), "percent-encode"],
  ["a port that is no number", () => url().replace(/:\d+\//, ":port/"), "not a usable"],
  ["an unknown sslmode", () => url("sslmode=always"), "sslmode must be one of"],
  ["a missing certificate", () => url(`sslrootcert=${file("absent")}`), "ENOENT"],
  ["another scheme", () => url().replace("postgres:", "mysql:"), "starts with postgres://"],
  ["a scheme with one slash", () => url().replace("://", ":/"), "starts with postgres://"],
  ["a scheme with no slash", () => url().replace("://", ":"), "starts with postgres://"],
  ["keywords", () => `host=127.0.0.1 password=${PASSWORD}`, "starts with postgres://"],
])("%s is explained without the password", async ([, db, message]) => {
  const error = await openStore(db()).catch((error) => error);
  expect(error.message).toContain(message);
  expect(inspect(error, { depth: null, showHidden: true })).not.toContain(PASSWORD);
});

test("a missing password is named at once, and leaves no connection open", async () => {
  const proxy = await proxyTo({ location: url() });
  const db = proxy.reroute(url("sslmode=require", "app"));
  await expect(openStore(db)).rejects.toThrow("asks for a password; give one in PGPASSWORD");
  await expect.poll(() => proxy.openSockets).toBe(0);
});

test("a replica is unready while PostgreSQL is down, recovers by itself, and logs no password", async () => {
  const berth = await startBerth({ db: url() });
  const worker = await berth.registeredWorker("w1");
  await cluster.stop("immediate");
  await expect.poll(() => readiness(berth)).toEqual([503, "NOT_SERVING"]);
  const calls = [berth.worker("w2"), berth.getWorker("w1"), berth.fleet.checkLedger({})];
  expect(new Set(await Promise.all(calls.map(outcome)))).toEqual(new Set(["STORE_UNAVAILABLE"]));
  expect((await berth.fetch("/healthz")).status).toBe(200);

  const gaveUp = await migrate(url(), "600ms");
  expect(gaveUp.code).toBe(1);
  expect(gaveUp.stderr).toMatch(
    /postgres:\/\/app@127\.0\.0\.1:\d+\/postgres after \d+ attempt.* 0\.6 s .*ECONNREFUSED.*Nothing was changed/,
  );

  const waited = migrate(url());
  await cluster.start();
  expect(await waited).toMatchObject(WORKS);
  await expect.poll(() => readiness(berth)).toEqual([200, "SERVING"]);
  expect(await berth.getWorker("w1")).toEqual(worker);
  const said = JSON.stringify([berth.logs, gaveUp]);
  expect(said).toContain("the store is failing");
  expect(said).not.toContain(PASSWORD);
});

test.for([
  ["connecting", undefined],
  ["asking for the version", "pg_tables"],
])("--db-timeout ends a wait on a link that stalls while %s", async ([, text], { database }) => {
  const proxy = await proxyTo(database);
  if (text) void proxy.after(text, "stall");
  else proxy.stall();
  const { code, stderr } = await migrate(proxy.reroute(database.location), "500ms");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/within 0\.5 s .*timeout.*Nothing was changed/)]);
  expect(await sql(database.location, "SELECT FROM pg_tables WHERE schemaname = current_schema()")).toEqual(
    [],
  );
});
