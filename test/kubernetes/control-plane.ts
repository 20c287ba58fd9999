// The run's global setup: a real Kubernetes control plane on loopback. It has no kubelet, so no pod starts.
import { type ChildProcess, spawn } from "node:child_process";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { closeSync, existsSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { get } from "node:https";
import { type AddressInfo, createServer } from "node:net";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
// The benchmark compiles this file without any test, and the declaration below needs the module.
import type {} from "vitest";
import type { TestProject } from "vitest/node";
import { Scratch } from "../faults/scratch.js";

const PROGRAMS = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "helm"];
/** The API server needs a few seconds of a core, which a busy machine is slow to give. */
const START_MS_MAX = 120_000;
const POLL_MS = 200;
const LOG_CHARACTERS_SHOWN = 4000;
/** These would take fake Nodes for dead, and evict or delete their pods. */
const CONTROLLERS =
  "*,-node-lifecycle-controller,-taint-eviction-controller,-pod-garbage-collector-controller";

type Flags = Record<string, string | number | boolean>;

export interface ControlPlaneAddress {
  /** The API server, which is also the issuer of service-account tokens. */
  readonly url: string;
  readonly caFile: string;
  readonly adminToken: string;
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  /** Removed when the run ends. */
  readonly directory: string;
  /** Tests run in other processes, and POST `/stop` or `/start` here. */
  readonly switchUrl: string;
}

declare module "vitest" {
  export interface ProvidedContext {
    controlPlane: ControlPlaneAddress;
  }
}

export function writeKubeconfig(path: string, server: string, caFile: string, token: string): string {
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "test", cluster: { server, "certificate-authority": caFile } }],
    users: [{ name: "test", user: { token } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    "current-context": "test",
  };
  writeFileSync(path, JSON.stringify(config), { mode: 0o600 });
  return path;
}

export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  const plane = await ControlPlane.create(PROGRAMS);
  const apiSwitch = createHttpServer((request, response) => {
    (request.url === "/stop" ? plane.stop("kube-apiserver") : plane.startApiServer()).then(
      () => response.end(),
      (error: Error) => response.writeHead(500).end(error.message),
    );
  });
  const teardown = async () => {
    apiSwitch.close().closeAllConnections();
    await plane.remove();
  };
  try {
    await once(apiSwitch.listen(0, "127.0.0.1"), "listening");
    await plane.start();
  } catch (error) {
    await teardown();
    throw error;
  }
  const { url, caFile, adminToken, kubeconfig, directory } = plane;
  const switchUrl = `http://127.0.0.1:${(apiSwitch.address() as AddressInfo).port}`;
  project.provide("controlPlane", { url, caFile, adminToken, kubeconfig, directory, switchUrl });
  return teardown;
}

export class ControlPlane {
  readonly #scratch = new Scratch();
  readonly directory = this.#scratch.directory;
  /** The API server signs its own certificate at its first start. */
  readonly caFile = join(this.directory, "apiserver.crt");
  readonly kubeconfig = join(this.directory, "admin.kubeconfig");
  readonly adminToken = randomUUID();
  readonly url: string;
  readonly #etcdUrl: string;
  readonly #peerUrl: string;
  readonly #running = new Map<string, ChildProcess>();

  /** Starts nothing yet. Throws unless these programs are on PATH. */
  static async create(programs: readonly string[]): Promise<ControlPlane> {
    const path = (process.env.PATH ?? "").split(delimiter);
    const missing = programs.filter((name) => !path.some((directory) => existsSync(join(directory, name))));
    if (missing.length > 0)
      throw new Error(`not on PATH: ${missing.join(", ")}. .ci/install-tools gets them from conda-forge`);
    return new ControlPlane(await freePorts(3));
  }

  private constructor([api, etcd, peer]: number[]) {
    this.url = `https://127.0.0.1:${api}`;
    this.#etcdUrl = `http://127.0.0.1:${etcd}`;
    this.#peerUrl = `http://127.0.0.1:${peer}`;
  }

  async start(): Promise<void> {
    await this.startApi({ durable: false });
    const limits = { "kube-api-qps": 500 };
    this.startClient("kube-scheduler", limits);
    this.startClient("kube-controller-manager", {
      ...limits,
      controllers: CONTROLLERS,
      "root-ca-file": this.caFile,
      "service-account-private-key-file": "accounts.key",
      "flex-volume-plugin-dir": "volume-plugins",
    });
    await this.#waitFor("kube-controller-manager", "/api/v1/namespaces/default/serviceaccounts/default");
  }

  /** Starts etcd, whose commits wait for the disk if `durable`, and the API server. */
  async startApi({ durable }: { durable: boolean }): Promise<void> {
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    writeFileSync(join(this.directory, "accounts.key"), privateKey.export({ type: "pkcs1", format: "pem" }));
    writeFileSync(join(this.directory, "tokens.csv"), `${this.adminToken},admin,admin,system:masters\n`);
    writeKubeconfig(this.kubeconfig, this.url, this.caFile, this.adminToken);
    this.#spawn("etcd", {
      "data-dir": "etcd",
      "listen-client-urls": this.#etcdUrl,
      "advertise-client-urls": this.#etcdUrl,
      "listen-peer-urls": this.#peerUrl,
      "initial-advertise-peer-urls": this.#peerUrl,
      "initial-cluster": `default=${this.#peerUrl}`,
      "unsafe-no-fsync": !durable,
    });
    await this.startApiServer();
  }

  /** Starts the scheduler or the controller manager, as an administrator. */
  startClient(name: string, flags: Flags): void {
    this.#spawn(name, { kubeconfig: this.kubeconfig, "leader-elect": false, "secure-port": 0, ...flags });
  }

  /** Of the programs that are running. */
  get pids(): number[] {
    return Array.from(this.#running.values(), ({ pid }) => pid!);
  }

  async startApiServer(): Promise<void> {
    this.#spawn("kube-apiserver", {
      "etcd-servers": this.#etcdUrl,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "secure-port": new URL(this.url).port,
      "cert-dir": ".",
      "token-auth-file": "tokens.csv",
      "authorization-mode": "RBAC",
      "allow-privileged": true,
      "service-account-issuer": this.url,
      "service-account-jwks-uri": `${this.url}/openid/v1/jwks`,
      "service-account-key-file": "accounts.key",
      "service-account-signing-key-file": "accounts.key",
      "service-cluster-ip-range": "10.96.0.0/16",
      // With no kubelet, nothing would lift the taint that a new Node gets. Pod Security stays on.
      "disable-admission-plugins": "TaintNodesByCondition",
      "endpoint-reconciler-type": "none",
    });
    await this.#waitFor("kube-apiserver", "/readyz");
  }

  async stop(name: string): Promise<void> {
    const child = this.#running.get(name);
    if (!child) return;
    const exited = once(child, "exit");
    child.kill("SIGKILL");
    await exited;
  }

  async remove(): Promise<void> {
    await Promise.all([...this.#running.keys()].map((name) => this.stop(name)));
    await this.#scratch.remove();
  }

  #spawn(name: string, flags: Flags): void {
    if (this.#running.has(name)) return;
    const log = openSync(join(this.directory, `${name}.log`), "a");
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    const child = spawn(name, args, {
      cwd: this.directory,
      env: { PATH: process.env.PATH },
      stdio: ["ignore", log, log],
    });
    closeSync(log);
    const release = this.#scratch.adopt(child.pid!, "SIGKILL");
    this.#running.set(name, child);
    child.once("exit", () => {
      release();
      this.#running.delete(name);
    });
  }

  async #waitFor(name: string, path: string): Promise<void> {
    const deadline = Date.now() + START_MS_MAX;
    while (!(await this.#answers(path))) {
      if (!this.#running.has(name) || Date.now() > deadline) {
        const log = readFileSync(join(this.directory, `${name}.log`), "utf8");
        throw new Error(`${name} did not start:\n${log.slice(-LOG_CHARACTERS_SHOWN)}`);
      }
      await sleep(POLL_MS);
    }
  }

  async #answers(path: string): Promise<boolean> {
    if (!existsSync(this.caFile)) return false;
    const options = {
      ca: readFileSync(this.caFile),
      headers: { authorization: `Bearer ${this.adminToken}` },
      signal: AbortSignal.timeout(START_MS_MAX),
      agent: false,
    };
    return new Promise((resolve) => {
      get(this.url + path, options, (response) => resolve(response.resume().statusCode === 200)).on(
        "error",
        () => resolve(false),
      );
    });
  }
}

/** All are held at once, so that no two are the same. */
async function freePorts(count: number): Promise<number[]> {
  const probes = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(probes.map((probe) => once(probe, "listening")));
  const ports = probes.map((probe) => (probe.address() as AddressInfo).port);
  await Promise.all(probes.map((probe) => once(probe.close(), "close")));
  return ports;
}
