import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { V1PodList } from "@kubernetes/client-node";
import { ControlPlane } from "../test/kubernetes/control-plane.js";
import { repeat } from "./load.js";
import { actorName } from "./names.js";
import { removeScratchLast } from "./scratch.js";
import {
  ACTOR_CLASS,
  ACTOR_SIZE,
  classOf,
  GIBIBYTES_PER_CPU,
  indexOfWorker,
  isUsable,
  WORKER_CPUS,
  WORKER_SLOTS,
  workerName,
} from "./seed.js";
import { untilClear } from "./until.js";

const NAMESPACE = "/api/v1/namespaces/default";
const PODS_PER_PAGE = 2_000;
const CONNECTIONS_MAX = 32;
const POLL_MS = 10;
/** Far above what two cores reach. */
const QPS_MAX = 1_000_000;
/** The scheduler logs this once the API server has stored a binding. A watch would cost Kubernetes more. */
const BOUND_LINE = "Successfully bound pod to node";
const BOUND_LINE_VERBOSITY = 2;

/** etcd, the API server and kube-scheduler, with nodes and pods that match the seed's workers and actors. */
export class Kubernetes {
  #bound = 0;
  #log: number | undefined;
  #partLine = "";
  #agent: Agent | undefined;

  private constructor(private readonly plane: ControlPlane) {}

  /** Runs `work` with the pods pending and the scheduler just started. */
  static async with<T>(nodes: number, pods: number, work: (cluster: Kubernetes) => Promise<T>): Promise<T> {
    const plane = await ControlPlane.create(["etcd", "kube-apiserver", "kube-scheduler"]);
    const cluster = new Kubernetes(plane);
    const kill = (): void => cluster.#signal("SIGKILL");
    process.on("exit", kill);
    removeScratchLast();
    try {
      await cluster.#start(nodes, pods);
      return await work(cluster);
    } finally {
      process.off("exit", kill);
      cluster.#agent?.destroy();
      if (cluster.#log !== undefined) closeSync(cluster.#log);
      await plane.remove();
    }
  }

  get pids(): number[] {
    return this.plane.pids;
  }

  /** How many pods the scheduler has bound so far. */
  bound(): number {
    this.#log ??= openSync(join(this.plane.directory, "kube-scheduler.log"), "r");
    // A read of a descriptor goes on from where the last one ended.
    const lines = (this.#partLine + readFileSync(this.#log, "latin1")).split("\n");
    this.#partLine = lines.pop() ?? "";
    return (this.#bound += lines.filter((line) => line.includes(BOUND_LINE)).length);
  }

  /** Lets it run until this many pods are bound in all, then freezes it, so that it takes no CPU from Berth. */
  async runUntil(bound: number): Promise<void> {
    this.#signal("SIGCONT");
    await untilClear(POLL_MS, () =>
      this.bound() < bound ? `kube-scheduler bound only ${this.#bound} of ${bound} pods` : undefined,
    );
    this.#signal("SIGSTOP");
  }

  /** Rejects unless there are this many pods, each on a node of its class that has room for it. */
  async audit(pods: number): Promise<void> {
    this.#signal("SIGCONT");
    const hosted = new Map<string, number>();
    let found = 0;
    let token = "";
    do {
      const query = new URLSearchParams({ limit: String(PODS_PER_PAGE), continue: token });
      const page = JSON.parse(await this.#ask(`${NAMESPACE}/pods?${query}`)) as V1PodList;
      for (const { metadata, spec } of page.items) {
        const node = spec?.nodeName ?? "no node";
        const count = (hosted.get(node) ?? 0) + 1;
        if (!isUsable(indexOfWorker(node)) || count > WORKER_SLOTS)
          throw new Error(`pod ${metadata?.name} is on ${node}, which cannot host it`);
        hosted.set(node, count);
      }
      found += page.items.length;
      token = (page.metadata as { continue?: string }).continue ?? "";
    } while (token);
    if (found !== pods) throw new Error(`Kubernetes has ${found} pods, and not ${pods}`);
  }

  async #start(nodes: number, pods: number): Promise<void> {
    await this.plane.startApi({ durable: true });
    const ca = readFileSync(this.plane.caFile);
    this.#agent = new Agent({ ca, keepAlive: true, maxSockets: CONNECTIONS_MAX });
    await repeat(nodes, (index) => this.#ask("/api/v1/nodes", node(index)));
    await this.#ask(`${NAMESPACE}/serviceaccounts`, { metadata: { name: "default" } });
    await repeat(pods, (index) => this.#ask(`${NAMESPACE}/pods`, pod(index)));
    this.plane.startClient("kube-scheduler", {
      "kube-api-qps": QPS_MAX,
      "kube-api-burst": QPS_MAX,
      v: BOUND_LINE_VERBOSITY,
    });
  }

  /** With a body it is a POST. */
  async #ask(path: string, body?: object): Promise<string> {
    const { url, adminToken } = this.plane;
    const headers = { authorization: `Bearer ${adminToken}`, "content-type": "application/json" };
    const sent = request(url + path, { method: body ? "POST" : "GET", headers, agent: this.#agent });
    const [response] = (await once(sent.end(body && JSON.stringify(body)), "response")) as [IncomingMessage];
    const [{ statusCode = 0 }, answer] = [response, await text(response)];
    if (statusCode >= 300) throw new Error(`${path} got ${statusCode}: ${answer}`);
    return answer;
  }

  #signal(signal: NodeJS.Signals): void {
    for (const pid of this.pids) process.kill(pid, signal);
  }
}

function node(index: number): object {
  const capacity = {
    cpu: String(WORKER_CPUS),
    memory: `${WORKER_CPUS * GIBIBYTES_PER_CPU}Gi`,
    pods: String(WORKER_SLOTS),
  };
  return {
    metadata: { name: workerName(index), labels: { class: classOf(index) } },
    status: { capacity, allocatable: capacity, conditions: [{ type: "Ready", status: "True" }] },
  };
}

function pod(index: number): object {
  return {
    metadata: { name: actorName(index) },
    spec: {
      nodeSelector: { class: ACTOR_CLASS },
      automountServiceAccountToken: false,
      containers: [{ name: "main", image: "agent", resources: { requests: ACTOR_SIZE } }],
    },
  };
}
