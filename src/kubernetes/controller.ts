import { setMaxListeners } from "node:events";
import { Code, ConnectError } from "@connectrpc/connect";
import type { V1Pod } from "@kubernetes/client-node";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { delay } from "../agent/delay.js";
import { backoffMs } from "../client/backoff.js";
import { reasonOf } from "../client/errors.js";
import { handshakeFault } from "../client/handshake.js";
import { listPages } from "../client/pages.js";
import { messageOf } from "../model/text.js";
import { BACKOFF_MS_MAX, PodQueue } from "./pod-queue.js";
import { isOwn, nextStep, type PodRef, refOfPod, refOfWorker } from "./pod-rules.js";
import { describePod, type SyncContext, syncPod } from "./sync-pod.js";

/** Watches are kept short, because a silently dropped one is noticed only when it should have ended. */
const WATCH_SECONDS_MAX = 30;
/** Keeps an API server that ends every watch at once from being asked in a tight loop. */
const WATCH_INTERVAL_MS_MIN = 500;
/** The refusals that mean that another controller, or the worker's agent, changed the worker first. */
const LOST_RACES = new Set(["ALREADY_EXISTS", "NOT_FOUND", "STALE_VERSION", "WORKER_DRAINING"]);

/** Keeps one worker for each worker pod. It remembers nothing that a restart could lose. */
export class PodController {
  /** Undefined while it has compared both lists and is watching. */
  whyUnready: string | undefined = "starting";
  readonly #context: SyncContext;
  readonly #resyncMs: number;
  readonly #queue = new PodQueue((pod, failures) => this.#sync(pod, failures));

  constructor(context: SyncContext, resyncMs: number) {
    this.#context = context;
    this.#resyncMs = resyncMs;
  }

  /** Runs through any outage until the context's signal aborts or, with `untilEmpty`, no pod and no worker is left. */
  async run({ untilEmpty = false } = {}): Promise<void> {
    const { pods, signal } = this.#context;
    // Every call in flight adds a listener to the signal, so Node's warning of a leak would be false.
    setMaxListeners(0, signal);
    for (let failures = 0; !signal.aborted;) {
      try {
        const { version, empty } = await this.#compareLists();
        if (empty && untilEmpty) break;
        await this.#watchUntilResync(version, () => (failures = 0));
      } catch (error) {
        this.#noteFailure(error);
        await delay(backoffMs(failures++, BACKOFF_MS_MAX), signal);
      }
    }
    this.#queue.stop();
    pods.dropConnections();
  }

  /** Queues every pod and worker that differ, and gives the version of the pods' list and whether both lists are empty. */
  async #compareLists(): Promise<{ version: string; empty: boolean }> {
    const { client, pods, scope, signal } = this.#context;
    const unmatched = new Map<string, Worker>();
    for await (const page of listPages(client.control.listWorkers, {}, { signal })) {
      for (const worker of page.workers) if (isOwn(worker, scope)) unmatched.set(worker.workerPodUid, worker);
    }
    let empty = unmatched.size === 0;
    const version = await pods.list((pod) => {
      empty = false;
      const ref = refOfPod(pod);
      if (nextStep(pod, unmatched.get(ref.uid), scope)) this.#queue.add(ref);
      unmatched.delete(ref.uid);
    }, signal);
    for (const worker of unmatched.values()) this.#queue.add(refOfWorker(worker));
    return { version, empty };
  }

  async #watchUntilResync(listed: string, onWatched: () => void): Promise<void> {
    const { pods, scope, log, signal } = this.#context;
    const on = {
      open: (): void => {
        if (this.whyUnready)
          log.info(`watching pods in ${scope.namespace ?? "all namespaces"} at ${pods.server}`);
        this.whyUnready = undefined;
      },
      change: (pod: V1Pod): void => this.#queue.add(refOfPod(pod)),
    };
    const resyncAtMs = performance.now() + this.#resyncMs;
    for (let version = listed, leftMs = this.#resyncMs; leftMs > 0; leftMs = resyncAtMs - performance.now()) {
      const seconds = Math.min(WATCH_SECONDS_MAX, Math.ceil(leftMs / 1000));
      [version] = await Promise.all([
        pods.watch(version, seconds, on, signal),
        delay(WATCH_INTERVAL_MS_MIN, signal),
      ]);
      onWatched();
    }
  }

  #noteFailure(error: unknown): void {
    const { client, pods, log, signal } = this.#context;
    if (signal.aborted) return;
    // If one connection has stopped answering, the idle ones have most likely stopped too.
    if (!(error instanceof ConnectError)) pods.dropConnections();
    else if (error.code === Code.DeadlineExceeded) client.close();
    const why = describeError(error);
    if (why !== this.whyUnready) log.warn(`trying again: ${why}`);
    this.whyUnready = why;
  }

  async #sync(pod: PodRef, failures: number): Promise<boolean> {
    const { log, signal } = this.#context;
    try {
      await syncPod(pod, this.#context);
      return true;
    } catch (error) {
      if (error instanceof ConnectError && error.code === Code.InvalidArgument) {
        log.warn(`${describePod(pod)}: refused: ${error.rawMessage}`);
        return true;
      }
      // Once for each pod, or an outage would fill the log.
      if (failures === 0 && !signal.aborted && !LOST_RACES.has(reasonOf(error) ?? ""))
        log.warn(`${describePod(pod)}: trying again: ${describeError(error)}`);
      return false;
    }
  }
}

export function describeError(error: unknown): string {
  return error instanceof ConnectError
    ? `Berth: ${handshakeFault(error) ?? error.rawMessage}`
    : messageOf(error);
}
