import { X509Certificate } from "node:crypto";
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ActorState, createBerthClient, runAgent, watchWorkers } from "../../src/index.js";
import { createAuthority, issueCertificate } from "../../src/pki/certificates.js";
import { parsePolicy } from "../../src/server/auth/policy.js";
import { memoryDriver } from "../faults/memory-driver.js";
import { startBerth } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { runCli } from "./run-cli.js";

/** A directory from `berth pki`. In a command line, `@` stands for it. */
async function directory() {
  const root = mkdtempSync(join(tmpdir(), "berth-pki-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const at = (name: string) => join(root, name);
  const cli = (line: string, env = {}) => runCli(line.replaceAll("@", `${root}/`), { env });
  for (const line of ["init", "issue server localhost", "issue user admin", "issue node n1"])
    expect(await cli(`pki ${line} --dir @`)).toMatchObject({ code: 0, stderr: "" });
  const text = (name: string) => readFileSync(at(name), "utf8");
  return {
    at,
    cli,
    text,
    authority: { cert: text("ca.crt"), key: text("ca.key") },
    pair: (stem: string) => ({ ca: at("ca.crt"), cert: at(`${stem}.crt`), key: at(`${stem}.key`) }),
    serve: (stem = "server-localhost") =>
      startBerth({
        db: at(`${stem}.db`),
        tlsCert: at(`${stem}.crt`),
        tlsKey: at(`${stem}.key`),
        clientCa: at("ca.crt"),
        policy: at("policy.yaml"),
      }),
  };
}

test("keys are private, an authority is kept, and a renewal keeps the key and the hosts", async () => {
  const { at, cli, text, authority } = await directory();
  expect(await cli("pki init --dir @")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("never overwritten"),
  });
  expect({ cert: text("ca.crt"), key: text("ca.key") }).toEqual(authority);

  await cli("pki issue server s --host a.example,10.0.0.5 --host ::1 --days 2 --dir @");
  const [before, key] = [new X509Certificate(text("server-s.crt")), text("server-s.key")];
  expect((Date.parse(before.validTo) - Date.now()) / 86_400_000).toBeCloseTo(2);
  expect(before.subjectAltName).toContain("DNS:a.example, IP Address:10.0.0.5");
  expect((await cli("pki issue server s --days 9999 --dir @")).stdout).toContain("renewed");
  const after = new X509Certificate(text("server-s.crt"));
  expect([after.subjectAltName, text("server-s.key")]).toEqual([before.subjectAltName, key]);
  expect(after.validTo).toBe(new X509Certificate(authority.cert).validTo);
  for (const name of ["ca.key", "server-s.key"]) expect(statSync(at(name)).mode & 0o777).toBe(0o600);
  expect((await cli("pki issue node ../n2 --dir @")).code).toBe(2);
});

test("a token is added to a policy around its comments, or not at all", async () => {
  const { at, cli, text } = await directory();
  const starter = text("policy.yaml");
  const create = "token create ci --role viewer -a * --days 1 --policy @policy.yaml --out @";
  expect((await cli(`${create}ci.token`)).code).toBe(0);
  const edited = text("policy.yaml");
  expect(edited.startsWith(starter), edited).toBe(true);
  expect(edited).not.toContain(text("ci.token").trim());
  expect(statSync(at("ci.token")).mode & 0o777).toBe(0o600);
  expect((await cli(`${create}ci.token`)).stderr).toContain("exists already");
  expect(text("policy.yaml")).toBe(edited);

  writeFileSync(at("policy.yaml"), "bindngs: []\n");
  expect((await cli(`${create}other.token`)).stderr).toContain("policy.yaml:1: bindngs: unknown key");
  expect(["other.token", "policy.yaml.lock"].map(at).filter(existsSync)).toEqual([]);

  const { stdout, stderr } = await cli("token create ops --role admin");
  expect(stdout).toMatch(/^berth_\S{43}\n$/);
  expect(parsePolicy("lines", stderr).bindings).toEqual([{ role: "admin", subjects: ["token:ops"] }]);
});

test("a key for E2B's SDK is an editor's token in hex, for one atespace", async () => {
  const { cli } = await directory();
  const { stdout, stderr } = await cli("token create sdk --e2b -a team-a");
  expect(stdout).toMatch(/^e2b_[0-9a-f]{64}\n$/);
  expect(parsePolicy("lines", stderr).bindings).toMatchObject([{ role: "editor", atespaces: ["team-a"] }]);
  for (const flags of ["", " -a *", " -a a,b"])
    expect((await cli(`token create sdk --e2b${flags}`)).stderr).toContain("--atespace with one name");
});

test("each usual mistake gets one line", async () => {
  const { at, cli, authority, serve } = await directory();
  const elsewhere = await issueCertificate(authority, { hosts: ["elsewhere.example"] });
  writeFileSync(at("elsewhere.crt"), elsewhere.cert);
  writeFileSync(at("elsewhere.key"), elsewhere.key);
  writeFileSync(at("foreign.crt"), (await createAuthority()).cert);
  writeFileSync(at("unknown.token"), "nonsense\r\n");
  const [secure, misnamed, plain] = [
    await serve(),
    await serve("elsewhere"),
    await startBerth({ db: at("db") }),
  ];
  const env = { BERTH_SERVER: secure.grpcAddress };

  for (const [flags, expected] of [
    ["", "give --ca if it speaks TLS"],
    [`--ca @ca.crt --server ${plain.grpcAddress}`, "the server does not speak TLS"],
    ["--ca @foreign.crt", "unknown authority"],
    [`--ca @ca.crt --server ${secure.httpAddress}`, "not the HTTP port"],
    ["--tls", "unknown authority"],
    [`--ca @ca.crt --server ${misnamed.grpcAddress}`, "not for this host name"],
    ["--ca @absent", "absent (no such file or directory)"],
    ["--ca @ca.key", "ca.key holds no certificate"],
    ["--cert @node-n1.crt", "go together"],
    ["--cert @node-n1.crt --key @ca.key", "is not the key of"],
    ["--token-file @policy.yaml", "must hold one token"],
    ["--ca @ca.crt", "not authenticated: the call has no credentials"],
    ["--ca @ca.crt --token-file @unknown.token", "not authenticated: the token is not one"],
  ]) {
    const { stderr } = await cli(`delete workers w1 w2 ${flags}`, env);
    expect.soft(stderr, flags).toMatch(/^error: .+\n$/);
    expect.soft(stderr, flags).toContain(expected);
  }
  const node = "--ca @ca.crt --cert @node-n1.crt --key @node-n1.key";
  expect((await cli(`check ${node}`, env)).stderr).toContain("node/n1 lacks the role admin");
  expect((await cli(`serve --db @absent/db ${node}`)).stderr).toContain("takes --tls-cert");
});

test("an actor is described to a viewer who may not read its template", async () => {
  const { cli, serve } = await directory();
  await cli("token create ci --role viewer -a team-a --policy @policy.yaml --out @ci.token");
  const reach = `--server ${(await serve()).grpcAddress} --ca @ca.crt`;
  for (const line of [
    "atespace team-a",
    "template web --sandbox-class runc",
    "actor a1 -a team-a --template default/web",
  ])
    await cli(`create ${line} ${reach} --cert @user-admin.crt --key @user-admin.key`);
  const { stdout, ...rest } = await cli(`describe actor a1 -a team-a ${reach} --token-file @ci.token`);
  expect(rest).toEqual({ code: 0, stderr: "" });
  expect(stdout).toMatch(/^Template: +default\/web, which you may not read$/m);
  expect(stdout).not.toContain("Class:");
});

test("a client is not made that would send a token in the clear", () => {
  expect(() => createBerthClient({ server: "127.0.0.1:1,berth.invalid:1", token: "t" })).toThrow(
    "in the clear",
  );
  expect(() => createBerthClient({ server: "localhost:1,[::1]:1", token: "t" })).not.toThrow();
});

test("a watch carries on under a rotated token, after the old one is revoked", async () => {
  const { at, cli, text, pair, serve } = await directory();
  for (const name of ["old", "new"])
    await cli(`token create ${name} --role controller --policy @policy.yaml --out @${name}.token`);
  const berth = await serve();
  const client = createBerthClient({
    server: berth.grpcAddress,
    ca: at("ca.crt"),
    tokenFile: at("old.token"),
  });
  const admin = createBerthClient({ server: berth.grpcAddress, ...pair("user-admin") });
  onTestFinished(() => [client, admin].forEach((each) => each.close()));
  const retries: string[] = [];
  const watch = watchWorkers(client, { onRetry: (error) => retries.push(error.rawMessage) });
  expect((await watch.next()).value).toMatchObject({ type: "synced" });
  const next = watch.next();

  writeFileSync(at("old.token"), text("new.token"));
  await expect.poll(() => retries).toContain("the credential files have changed");
  writeFileSync(at("policy.yaml"), text("policy.yaml").replace("token:old", "token:gone"));
  await expect.poll(() => berth.logs.map(({ msg }) => msg)).toContain("policy reloaded");
  await admin.control.createWorker({ worker: { metadata: { name: "w1" } } });
  expect((await next).value).toMatchObject({ type: "put", object: { metadata: { name: "w1" } } });
});

test("an agent takes up each new certificate at once, and keeps its actor while one is refused", async () => {
  const { at, cli, text, authority, pair, serve } = await directory();
  const berth = await serve();
  const [client, admin] = ["node-n1", "user-admin"].map((stem) =>
    createBerthClient({ server: berth.grpcAddress, ...pair(stem) }),
  );
  const lines: string[] = [];
  const log = { info: (line: string) => lines.push(line), warn: (line: string) => lines.push(line) };
  const attachments = () => lines.filter((line) => line.includes("is attached")).length;
  const stop = new AbortController();
  const driver = memoryDriver("w1", "process", new Map(), []);
  const options = { client, driver, log, capacity: { actors: 1 }, signal: stop.signal };
  const ended = runAgent({ ...options, worker: "w1", create: true });
  onTestFinished(async () => {
    stop.abort();
    await ended;
    for (const each of [client, admin]) each.close();
  });
  await expect.poll(attachments).toBe(1);
  await admin.control.createActorTemplate({
    actorTemplate: {
      metadata: ref("web"),
      sandboxConfig: { sandboxClass: "process" },
      containers: [{ name: "app" }],
    },
  });
  await admin.control.createActor({ actor: { metadata: ref("a1"), actorTemplate: ref("web") } });
  await admin.control.resumeActor({ actor: ref("a1") });
  const before = await admin.control.getActor({ actor: ref("a1") });

  const past = { notBefore: new Date(0), notAfter: new Date(1000) };
  const expired = await issueCertificate(authority, {
    ...past,
    uri: "spiffe://berth/node/n1",
    key: text("node-n1.key"),
  });
  writeFileSync(at("node-n1.crt"), expired.cert);
  await expect.poll(() => lines.join("\n")).toMatch(/refused by the server.*CERT_HAS_EXPIRED/);
  await cli("pki issue node n1 --dir @");
  await expect.poll(attachments).toBe(2);

  const { status } = await admin.control.getActor({ actor: ref("a1") });
  expect(status).toMatchObject({
    state: ActorState.RUNNING,
    workerAssignment: before.status!.workerAssignment,
  });
  expect((await admin.fleet.checkLedger({})).discrepancies).toEqual([]);
});

test("a new token is not given the roles that its name still has, unless it asks for none", async () => {
  const { cli } = await directory();
  const create = "token create ci --policy @policy.yaml";
  await cli(`${create} --role editor -a team-a`);
  expect(await cli(`${create} --role viewer -a team-b`)).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("already binds token:ci as editor of team-a"),
  });
  expect((await cli(create)).stderr).toContain("as editor of team-a");
});

test("a client's certificate cannot serve", async () => {
  await expect((await directory()).serve("node-n1")).rejects.toThrow("not for a server");
});
