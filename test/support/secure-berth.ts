import { createHash, randomUUID } from "node:crypto";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { Agent, get } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { createClient, type Transport } from "@connectrpc/connect";
import { createConnectTransport, createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { pino } from "pino";
import { test as base, expect, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { AgentService, Control, FleetService, WatchService, WorkerService } from "../../src/index.js";
import type { ServerConfig } from "../../src/server/config.js";
import { type RunningServer, startServer } from "../../src/server/server.js";
import { createAuthority } from "./authority.js";
import { Driver } from "./driver.js";
import { startIssuer } from "./issuer.js";

export const PORTS = ["grpc", "http"] as const;
export const SUBSTRATE_AGENT = "spiffe://cluster.local/ns/ate-system/sa/atelet";
export const authority = await createAuthority("trusted");

type Port = (typeof PORTS)[number];
type Credentials = { cert?: string; key?: string; token?: string; authorization?: string; ca?: string };

export const sha256 = (token: string) => createHash("sha256").update(token).digest("hex");
export const user = (name: string) => `spiffe://berth/user/${name}`;

/** Each user is named after a role. `rival` is another tenant, and `nobody` has no role. */
export const BINDINGS = [
  { role: "admin", subjects: [user("admin"), "token:admin", "jwt:k8s:admin"] },
  { role: "controller", subjects: [user("controller")] },
  { role: "editor", subjects: [user("editor")], atespaces: ["team-a"] },
  { role: "viewer", subjects: [user("viewer"), "token:viewer"], atespaces: ["team-a"] },
  { role: "editor", subjects: [user("rival")], atespaces: ["team-b"] },
  {
    role: "agent",
    subjects: ["spiffe://berth/node/*", SUBSTRATE_AGENT, "jwt:k8s:system:serviceaccount:berth:agent"],
  },
];

/** One caller on one port, with a connection of its own. */
class Caller extends Driver {
  constructor(
    readonly transport: Transport,
    close: () => void,
  ) {
    super();
    const services = {
      control: Control,
      workerService: WorkerService,
      fleet: FleetService,
      watch: WatchService,
      agent: AgentService,
    };
    const clients = Object.entries(services).map(([name, service]) => [
      name,
      createClient(service, transport),
    ]);
    this.client = { ...Object.fromEntries(clients), close };
  }

  /** Opens an agent's stream, and resolves at Synced. */
  attach(worker: string, hello = {}) {
    const requests = new PassThrough({ objectMode: true }).on("error", () => {});
    const value = { worker, processId: randomUUID(), attempt: 1n, snapshotStore: "shared", ...hello };
    requests.write({ message: { case: "hello", value } });
    const responses = this.client.agent.attach(requests);
    return follow(responses, ({ message }) => message.case === "synced").then((stream) => ({
      ...stream,
      requests,
    }));
  }

  /** Resolves at SYNCED, which is the first message with a bookmark. */
  watchActors(request = {}) {
    return follow(this.client.watch.watchActors(request), ({ bookmark }) => bookmark !== "");
  }
}

/** Reads a stream into `seen`, and resolves once it is open. `ended` rejects with what ends it. */
function follow<T>(stream: AsyncIterable<T>, isOpen: (message: T) => boolean) {
  return new Promise<{ seen: T[]; ended: Promise<void> }>((resolve, reject) => {
    const seen: T[] = [];
    const ended: Promise<void> = (async () => {
      for await (const message of stream) {
        seen.push(message);
        if (isOpen(message)) resolve({ seen, ended });
      }
      throw new Error("the stream ended with no error");
    })();
    ended.catch(reject);
  });
}

/** A server in this process with TLS, a policy and an issuer. It logs at every level. */
export class SecureBerth {
  readonly directory = mkdtempSync(join(tmpdir(), "berth-secure-"));
  readonly logs: Record<string, unknown>[] = [];
  issuer!: Awaited<ReturnType<typeof startIssuer>>;
  admin!: Caller;
  #server?: RunningServer;
  readonly #callers: Caller[] = [];

  /** Writes the files, and leaves the start to the test. */
  async prepare() {
    const { cert, key } = await authority.server();
    this.issuer = await startIssuer({ cert, key });
    this.write({
      "server.crt": cert,
      "server.key": key,
      "ca.crt": authority.cert,
      "issuer.crt": authority.cert,
    });
    this.write({ "policy.yaml": this.policy() });
    return this;
  }

  async start(config: Partial<ServerConfig> = {}, level = "trace") {
    this.#server = await startServer(
      {
        listen: "127.0.0.1:0",
        httpListen: "127.0.0.1:0",
        db: this.path("berth.db"),
        tlsCert: this.path("server.crt"),
        tlsKey: this.path("server.key"),
        clientCa: this.path("ca.crt"),
        policy: this.path("policy.yaml"),
        ...config,
      },
      pino({ level }, { write: (line) => this.logs.push(JSON.parse(line)) }),
    );
    this.admin = await this.as("admin");
    return this;
  }

  async stop() {
    for (const caller of this.#callers) caller.client.close();
    await this.#server?.stop();
    this.issuer.stop();
    rmSync(this.directory, { recursive: true });
  }

  address(port: Port) {
    return this.#server![`${port}Address`];
  }

  path(file: string) {
    return join(this.directory, file);
  }

  write(files: Record<string, string>) {
    for (const [file, content] of Object.entries(files)) {
      writeFileSync(this.path("next"), content);
      renameSync(this.path("next"), this.path(file));
    }
  }

  /** The usual policy, with these sections in place of its own. The token of NAME is `secret-NAME`. */
  policy(sections = {}) {
    return stringify({
      tokens: ["admin", "viewer"].map((name) => ({ name, sha256: sha256(`secret-${name}`) })),
      issuers: [this.trust()],
      bindings: BINDINGS,
      ...sections,
    });
  }

  /** The policy's entry for the issuer. */
  trust(changes = {}) {
    return { name: "k8s", issuer: this.issuer.url, audience: "berth", ca_file: "issuer.crt", ...changes };
  }

  /** Writes files, and returns the line in which the server says what it made of them. */
  async reload(files: Record<string, string>) {
    const start = this.logs.length;
    this.write(files);
    const find = () => this.logs.slice(start).find(({ msg }) => String(msg).includes("reloaded"));
    await expect.poll(find).toBeDefined();
    return find()!;
  }

  async setPolicy(sections: object) {
    expect(await this.reload({ "policy.yaml": this.policy(sections) })).toMatchObject({
      msg: "policy reloaded",
    });
  }

  /** A user or, as `node/NAME`, a node, by certificate. */
  async as(name: string, port: Port = "grpc") {
    return this.connect(
      await authority.client(name.includes("/") ? `spiffe://berth/${name}` : user(name)),
      port,
    );
  }

  connect({ token, authorization = token && `Bearer ${token}`, ...files }: Credentials, port: Port = "grpc") {
    const tls = { ca: authority.cert, ...files };
    const baseUrl = `https://${this.address(port)}`;
    const sign = (next) => (request) => {
      if (authorization) request.header.set("authorization", authorization);
      return next(request);
    };
    const options = { baseUrl, interceptors: [sign] };
    const sessionManager = new Http2SessionManager(baseUrl, {}, tls);
    const agent = new Agent({ keepAlive: true, ...tls });
    const caller =
      port === "grpc"
        ? new Caller(createGrpcTransport({ ...options, sessionManager }), () => sessionManager.abort())
        : new Caller(createConnectTransport({ ...options, httpVersion: "1.1", nodeOptions: { agent } }), () =>
            agent.destroy(),
          );
    this.#callers.push(caller);
    return caller;
  }

  get(path: string, token?: string) {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    return new Promise<{ status?: number; body: string }>((resolve, reject) => {
      get(
        `https://${this.address("http")}${path}`,
        { ca: authority.cert, headers, agent: false },
        (response) => {
          text(response).then((body) => resolve({ status: response.statusCode, body }), reject);
        },
      ).on("error", reject);
    });
  }

  /** The audit lines that `action` causes. */
  async audited(action: () => Promise<unknown>) {
    const start = this.logs.length;
    await action().catch(() => {});
    return this.logs.slice(start).filter(({ msg }) => msg === "audit");
  }
}

/** The files of a server of the test's own, not yet started. */
export async function prepareSecure() {
  const berth = await new SecureBerth().prepare();
  onTestFinished(() => berth.stop());
  return berth;
}

export async function startSecure(sections = {}, config: Partial<ServerConfig> = {}) {
  const berth = await prepareSecure();
  berth.write({ "policy.yaml": berth.policy(sections) });
  return berth.start(config);
}

/** `secure` is one server for the whole file. */
export const test = base.extend<{ secure: SecureBerth }>({
  secure: [
    // eslint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from its first parameter.
    async ({}, use) => {
      const berth = await new SecureBerth().prepare();
      await use(await berth.start());
      await berth.stop();
    },
    { scope: "file" },
  ],
});
