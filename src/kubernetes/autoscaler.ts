import { ConnectError } from "@connectrpc/connect";
import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { ErrorInfoSchema } from "../../gen/google/rpc/error_details_pb.js";
import { delay } from "../agent/delay.js";
import type { AgentLog } from "../agent/messages.js";
import type { BerthClient } from "../client/client.js";
import { reasonOf } from "../client/errors.js";
import { listPages } from "../client/pages.js";
import { describeError } from "./controller.js";
import type { PodApi } from "./pod-api.js";
import { CLUSTER_LABEL, hasEnded, POOL_LABEL, refOfPod } from "./pod-rules.js";
import {
  type Bounds,
  DELETION_COST,
  isUnused,
  LOWEST_COST,
  nextMove,
  type Pool,
  type PoolPod,
} from "./scaling-rules.js";

export interface AutoscalerOptions extends Bounds {
  readonly client: BerthClient;
  readonly api: PodApi;
  readonly namespace: string;
  readonly deployment: string;
  readonly cluster: string;
  readonly sandboxClass: string;
  /** How long a worker stays idle before the pool shrinks by one. */
  readonly idleMs: number;
  readonly intervalMs: number;
  readonly log: AgentLog;
  readonly signal: AbortSignal;
}

/** Sizes one pool's Deployment. A restart loses only its count of how long each worker has been idle. */
export class Autoscaler {
  readonly #options: AutoscalerOptions;
  readonly #path: string;
  /** By the pod's uid. */
  #unusedSinceMs = new Map<string, number>();

  constructor(options: AutoscalerOptions) {
    this.#options = options;
    this.#path = `/apis/apps/v1/namespaces/${options.namespace}/deployments/${options.deployment}`;
  }

  /** Runs through any outage until the signal aborts. */
  async run(): Promise<void> {
    const { api, deployment, min, max, intervalMs, log, signal } = this.#options;
    log.info(`keeping ${deployment} between ${min} and ${max} pods`);
    const describe = (error: unknown): string | undefined =>
      signal.aborted ? undefined : describeError(error);
    let last: string | undefined;
    while (!signal.aborted) {
      const trouble = await this.#round().catch(describe);
      if (trouble && trouble !== last) log.warn(`waiting: ${trouble}`);
      last = trouble;
      await delay(intervalMs, signal);
    }
    api.dropConnections();
  }

  /** Makes the next move. If one is due but has to wait, it gives the reason. */
  async #round(): Promise<string | undefined> {
    const { api, namespace, log, signal } = this.#options;
    const pool = await this.#read();
    const move = nextMove(pool, this.#options, this.#longUnused(pool));
    switch (move?.call) {
      case "retire":
        log.info(`retired the workers ${(await this.#retire(pool.deployment, move.count)).join(", ")}`);
        return undefined;
      case "mark":
        for (const { name, uid } of move.pods.map(refOfPod)) {
          const metadata = { uid, annotations: { [DELETION_COST]: LOWEST_COST } };
          await api.call(`/api/v1/namespaces/${namespace}/pods/${name}`, signal, { metadata });
        }
        return undefined;
      case "scale": {
        // With the version, this fails if a rollout or another change has come since the pool was read.
        const metadata = { resourceVersion: pool.deployment.metadata?.resourceVersion };
        await api.call(`${this.#path}/scale`, signal, { metadata, spec: { replicas: move.replicas } });
        log.info(`scaled to ${move.replicas}: ${move.why}`);
        return undefined;
      }
      case "wait":
      case undefined:
        return move?.why;
    }
  }

  async #read(): Promise<Pool> {
    const { api, client, sandboxClass, signal } = this.#options;
    const deployment = await api.call<V1Deployment>(this.#path, signal);
    // Read the demand before the workers. A worker that arrives in between then counts as room, so no second pod is
    // added for the same demand.
    const { unmetDemand } = await client.survey.summarizeFleet({}, { signal });
    const workers = new Map<string, Worker>();
    const filter = this.#filterFor(deployment);
    for await (const page of listPages(client.survey.findWorkers, { filter }, { signal }))
      for (const worker of page.workers) workers.set(worker.workerPodUid, worker);

    const selector = Object.entries(deployment.spec?.selector.matchLabels ?? {});
    const isOwn = ({ metadata }: V1Pod): boolean =>
      selector.every(([key, value]) => metadata?.labels?.[key] === value);
    const pods: PoolPod[] = [];
    await api.list((pod) => {
      if (isOwn(pod) && !pod.metadata?.deletionTimestamp && !hasEnded(pod))
        pods.push({ pod, worker: workers.get(refOfPod(pod).uid) });
    }, signal);
    const unmet = unmetDemand.flatMap((each) => (each.sandboxClass === sandboxClass && each.amounts) || []);
    return { deployment, pods, unmet };
  }

  #longUnused({ pods }: Pool): PoolPod[] {
    const nowMs = performance.now();
    const sinceMs = ({ pod }: PoolPod): number => this.#unusedSinceMs.get(refOfPod(pod).uid) ?? nowMs;
    const unused = pods.filter(isUnused);
    this.#unusedSinceMs = new Map(unused.map((each) => [refOfPod(each.pod).uid, sinceMs(each)]));
    return unused.filter((each) => nowMs - sinceMs(each) >= this.#options.idleMs);
  }

  /** A worker with no actor may still hold a snapshot, so fewer may be idle than it seems. */
  async #retire(deployment: V1Deployment, count: number): Promise<string[]> {
    const { client, sandboxClass, signal } = this.#options;
    try {
      const request = { ...this.#filterFor(deployment), sandboxClass, count };
      return (await client.capacity.retireWorkers(request, { signal })).names;
    } catch (error) {
      if (reasonOf(error) !== "TOO_FEW_IDLE_WORKERS") throw error;
      // Start the idle times again. A worker that Berth will not retire would otherwise stay due for ever, and
      // each round would retire some other worker in its place as soon as that turned idle.
      this.#unusedSinceMs.clear();
      const idle = Number(ConnectError.from(error).findDetails(ErrorInfoSchema)[0]?.metadata.idle);
      if (idle > 0 && idle < count) return this.#retire(deployment, idle);
      throw error;
    }
  }

  #filterFor({ spec }: V1Deployment): { workerNamespace: string; workerPool: string; labelSelector: string } {
    const { namespace, deployment, cluster } = this.#options;
    const workerPool = spec?.selector.matchLabels?.[POOL_LABEL];
    if (!workerPool) throw new Error(`the Deployment ${deployment} does not select the label ${POOL_LABEL}`);
    return { workerNamespace: namespace, workerPool, labelSelector: `${CLUSTER_LABEL}=${cluster}` };
  }
}
