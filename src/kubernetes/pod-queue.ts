import { backoffMs } from "../client/backoff.js";
import type { PodRef } from "./pod-rules.js";

/** Enough to fill the server's batches, and few enough to be a small share of an API server. */
const PODS_AT_ONCE_MAX = 16;
/** The longest pause between tries, and so the longest that a pod waits after an outage has ended. */
export const BACKOFF_MS_MAX = 10_000;

/** Resolves to false if the pod is to be tried again. It never rejects. */
type Work = (pod: PodRef, failures: number) => Promise<boolean>;

/** The pods that are to be synced. It holds each once, and never works on one twice at a time. */
export class PodQueue {
  readonly #work: Work;
  readonly #waiting = new Map<string, PodRef>();
  readonly #running = new Set<string>();
  readonly #retries = new Map<string, { failures: number; timer: NodeJS.Timeout }>();
  #stopped = false;

  constructor(work: Work) {
    this.#work = work;
  }

  add(pod: PodRef): void {
    if (this.#stopped) return;
    this.#waiting.set(pod.uid, pod);
    this.#fill();
  }

  stop(): void {
    this.#stopped = true;
    this.#waiting.clear();
    for (const { timer } of this.#retries.values()) clearTimeout(timer);
  }

  #fill(): void {
    for (const [uid, pod] of this.#waiting) {
      if (this.#running.size >= PODS_AT_ONCE_MAX) return;
      if (this.#running.has(uid)) continue;
      this.#waiting.delete(uid);
      void this.#run(pod);
    }
  }

  async #run(pod: PodRef): Promise<void> {
    const { failures = 0, timer } = this.#retries.get(pod.uid) ?? {};
    clearTimeout(timer);
    this.#retries.delete(pod.uid);
    this.#running.add(pod.uid);
    const done = await this.#work(pod, failures);
    this.#running.delete(pod.uid);
    if (!done && !this.#stopped) {
      const retry = setTimeout(() => this.add(pod), backoffMs(failures, BACKOFF_MS_MAX));
      this.#retries.set(pod.uid, { failures: failures + 1, timer: retry });
    }
    this.#fill();
  }
}
