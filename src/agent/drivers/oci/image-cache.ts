import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, renameSync } from "node:fs";
import { mkdir, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../model/text.js";
import { tracedStep } from "../../../tracing/tracing.js";
import { SandboxFailure, type Task } from "../../driver.js";
import { PRIVATE_DIRECTORY, removeTree } from "../../host/files.js";
import { WorkQueue } from "../../host/work-queue.js";
import type { ImageReference } from "./image-reference.js";
import { hasExactEnv, type ImageSettings, readSettings, writeSettings } from "./image-settings.js";
import { fetchConfig, type ImageSources, pullImage } from "./image-source.js";
import { ImageTags, OPTIONAL_ANSWER_TIMEOUT_MS } from "./image-tags.js";

/** How many images stay cached besides those in use. Enough for the templates that come and go on one worker. */
export const UNUSED_IMAGES_MAX = 8;
/** More pulls at once would be no faster on one network link and one disk. */
const PULLS_AT_ONCE_MAX = 3;
const TAGS_FILE = "tags.json";

/** An unpacked image, which stays until it is released. Nothing may write to `rootfs`. */
export interface Image {
  readonly digest: string;
  readonly rootfs: string;
  readonly settings: ImageSettings;
  release(): Promise<void>;
}

interface Pull {
  readonly done: Promise<void>;
  readonly abort: AbortController;
  /** The starts that wait for it. */
  readonly tasks: Set<Task>;
}

/** Unpacked images, each in a directory that is named for its digest only once it is whole. */
export class ImageCache {
  readonly #directory: string;
  readonly #sources: ImageSources;
  /** How many sandboxes use each digest. The digest that was released longest ago comes first. */
  readonly #holders = new Map<string, number>();
  readonly #tags: ImageTags;
  readonly #pulls = new Map<string, Pull>();
  /** Has an entry only for an image that an earlier release cached, so it cannot outgrow what was found at `open`. */
  readonly #envRefreshes = new Map<string, Promise<void>>();
  readonly #pullQueue = new WorkQueue(PULLS_AT_ONCE_MAX);
  readonly #closed = new AbortController();

  private constructor(directory: string, sources: ImageSources) {
    this.#directory = directory;
    this.#sources = sources;
    this.#tags = new ImageTags(join(directory, TAGS_FILE), sources, {
      isCached: (digest) => existsSync(this.#directoryOf(digest)),
      signal: this.#closed.signal,
    });
  }

  static async open(directory: string, sources: ImageSources): Promise<ImageCache> {
    const cache = new ImageCache(directory, sources);
    await mkdir(directory, { recursive: true, mode: PRIVATE_DIRECTORY });
    for (const name of await readdir(directory)) {
      if (/^[\da-f]{64}$/.test(name)) cache.#holders.set(`sha256:${name}`, 0);
      else if (name !== TAGS_FILE) await removeTree(join(directory, name));
    }
    return cache;
  }

  async acquire(reference: ImageReference, task: Task): Promise<Image> {
    const { signal, progress } = task;
    let release: Image["release"] | undefined;
    try {
      const digest = reference.digest ?? (await unlessAborted(this.#tags.resolve(reference), signal));
      release = this.hold(digest);
      const directory = this.#directoryOf(digest);
      if (!existsSync(directory)) {
        progress("PullingImage", `pulling ${reference.text}`);
        const { done, tasks } = this.#pull(reference, digest);
        tasks.add(task);
        await tracedStep("pull image", { "berth.image": reference.text }, () =>
          unlessAborted(done, signal),
        ).finally(() => tasks.delete(task));
      }
      if (!(await hasExactEnv(directory))) await unlessAborted(this.#refreshEnv(reference, digest), signal);
      const settings = await readSettings(directory);
      if (!reference.digest) this.#tags.remember(reference, digest);
      return { digest, rootfs: join(directory, "bundle/rootfs"), settings, release };
    } catch (error) {
      await release?.();
      signal.throwIfAborted();
      // Never the worker's fault: an image too large for one disk would bench every worker in turn.
      throw new SandboxFailure("ImagePullFailed", `cannot pull ${reference.text}: ${messageOf(error)}`);
    }
  }

  /** Keeps an image from being collected, and gives the function that lets it go. */
  hold(digest: string): Image["release"] {
    this.#holders.set(digest, (this.#holders.get(digest) ?? 0) + 1);
    let released: Promise<void> | undefined;
    return () => (released ??= this.#release(digest));
  }

  async close(): Promise<void> {
    this.#closed.abort();
    const pulls = [...this.#pulls.values()];
    for (const { abort } of pulls) abort.abort();
    await Promise.allSettled([...pulls.map(({ done }) => done), ...this.#envRefreshes.values()]);
  }

  #pull(reference: ImageReference, digest: string): Pull {
    const shared = this.#pulls.get(digest);
    if (shared && !shared.abort.signal.aborted) return shared;
    const abort = new AbortController();
    const { signal } = abort;
    const tasks = new Set<Task>();
    const fetch = async (advanced: () => void): Promise<void> => {
      await shared?.done.catch(() => undefined);
      if (existsSync(this.#directoryOf(digest))) return;
      await this.#inScratch(async (cwd) => {
        await pullImage(reference, digest, this.#sources, { cwd, signal, advanced });
        await rename(cwd, this.#directoryOf(digest));
        this.#holders.set(digest, this.#holders.get(digest) ?? 0);
      });
    };
    const advanceStarts = (): void => tasks.forEach((task) => task.advanced?.());
    const done = this.#pullQueue.run({ signal, advanced: advanceStarts }, fetch).finally(() => {
      if (this.#pulls.get(digest)?.abort === abort) this.#pulls.delete(digest);
    });
    const pull = { done, abort, tasks };
    this.#pulls.set(digest, pull);
    return pull;
  }

  /**
   * An earlier release kept umoci's environment in place of the image's, so the source is asked for that again.
   * A cached image must start without its source, so each agent process tries once and ignores a failure.
   */
  #refreshEnv(reference: ImageReference, digest: string): Promise<void> {
    const refresh = async (cwd: string): Promise<void> => {
      const options = { cwd, signal: this.#closed.signal, timeoutMs: OPTIONAL_ANSWER_TIMEOUT_MS };
      const config = await fetchConfig(reference, digest, this.#sources, options);
      await writeSettings(this.#directoryOf(digest), config);
    };
    const refreshing = this.#envRefreshes.get(digest) ?? this.#inScratch(refresh).catch(() => undefined);
    this.#envRefreshes.set(digest, refreshing);
    return refreshing;
  }

  async #inScratch(work: (directory: string) => Promise<void>): Promise<void> {
    const directory = this.#scratch();
    await mkdir(directory, PRIVATE_DIRECTORY);
    await work(directory).finally(() => removeTree(directory));
  }

  async #release(digest: string): Promise<void> {
    const left = (this.#holders.get(digest) ?? 1) - 1;
    this.#holders.delete(digest);
    if (left === 0) this.#pulls.get(digest)?.abort.abort();
    if (left > 0 || existsSync(this.#directoryOf(digest))) this.#holders.set(digest, left);

    const unused = [...this.#holders].filter(([, holders]) => holders === 0);
    const removals = unused.slice(0, -UNUSED_IMAGES_MAX).map(async ([old]) => {
      const scratch = this.#scratch();
      this.#holders.delete(old);
      // Renamed synchronously, so that no start finds an image that is half removed.
      renameSync(this.#directoryOf(old), scratch);
      await removeTree(scratch);
    });
    // What cannot be removed now is found again when the cache is next opened.
    await Promise.allSettled(removals);
  }

  #directoryOf(digest: string): string {
    return join(this.#directory, digest.slice("sha256:".length));
  }

  #scratch(): string {
    return join(this.#directory, `${randomUUID()}.partial`);
  }
}

/** Rejects when `signal` aborts, but leaves the work running, since other starts may share it. */
async function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  const over = new AbortController();
  const aborted = signal.aborted ? Promise.resolve() : once(signal, "abort", { signal: over.signal });
  return Promise.race([work, aborted.then(() => Promise.reject(signal.reason as Error))]).finally(() =>
    over.abort(),
  );
}
