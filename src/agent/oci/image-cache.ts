import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, renameSync } from "node:fs";
import { mkdir, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { SandboxFailure, type Task } from "../driver.js";
import { PRIVATE_DIRECTORY, removeTree } from "../host/files.js";
import { messageOf } from "../messages.js";
import { Turns } from "../host/turns.js";
import type { ImageReference } from "./image-reference.js";
import {
  type ImageSettings,
  type ImageSources,
  pullImage,
  readSettings,
  resolveTag,
} from "./image-source.js";

/** Besides those in use. Enough for the templates that come and go on one worker. */
export const UNUSED_IMAGES_MAX = 8;
/** More would only share the same link and disk. */
const PULLS_AT_ONCE_MAX = 3;
/** A burst of starts asks the registry once, and a tag that has moved is noticed soon. */
const TAG_MEMORY_MS = 30_000;

/** An unpacked image, which stays until it is released. Nothing may write to `rootfs`. */
export interface Image {
  readonly digest: string;
  readonly rootfs: string;
  readonly settings: ImageSettings;
  release(): Promise<void>;
}

/** Unpacked images, each in a directory that is named for its digest only once it is whole. */
export class ImageCache {
  readonly #directory: string;
  readonly #sources: ImageSources;
  /** How many hold each digest, with the one that was released longest ago first. */
  readonly #holders = new Map<string, number>();
  readonly #tags = new Map<string, Promise<string>>();
  readonly #pulls = new Map<string, { readonly done: Promise<void>; readonly abort: AbortController }>();
  readonly #turns = new Turns(PULLS_AT_ONCE_MAX);
  readonly #closed = new AbortController();

  private constructor(directory: string, sources: ImageSources) {
    this.#directory = directory;
    this.#sources = sources;
  }

  static async open(directory: string, sources: ImageSources): Promise<ImageCache> {
    const cache = new ImageCache(directory, sources);
    await mkdir(directory, { recursive: true, mode: PRIVATE_DIRECTORY });
    for (const name of await readdir(directory)) {
      if (/^[\da-f]{64}$/.test(name)) cache.#holders.set(`sha256:${name}`, 0);
      else await removeTree(join(directory, name));
    }
    return cache;
  }

  async acquire(reference: ImageReference, { signal, progress }: Task): Promise<Image> {
    let release: Image["release"] | undefined;
    try {
      const digest = reference.digest ?? (await unlessAborted(this.#resolve(reference), signal));
      release = this.hold(digest);
      const directory = this.#directoryOf(digest);
      if (!existsSync(directory)) {
        progress("PullingImage", `pulling ${reference.text}`);
        await unlessAborted(this.#pull(reference, digest), signal);
      }
      const settings = await readSettings(directory);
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
    await Promise.allSettled(pulls.map(({ done }) => done));
  }

  #resolve(reference: ImageReference): Promise<string> {
    const known = this.#tags.get(reference.text);
    if (known) return known;
    const digest = resolveTag(reference, this.#sources, AbortSignal.any([this.#closed.signal]));
    if (!reference.registry) return digest;
    const forget = (): void => void this.#tags.delete(reference.text);
    this.#tags.set(reference.text, digest);
    digest.then(() => setTimeout(forget, TAG_MEMORY_MS).unref(), forget);
    return digest;
  }

  #pull(reference: ImageReference, digest: string): Promise<void> {
    const shared = this.#pulls.get(digest);
    if (shared && !shared.abort.signal.aborted) return shared.done;
    const abort = new AbortController();
    const { signal } = abort;
    const fetch = async (): Promise<void> => {
      await shared?.done.catch(() => undefined);
      if (existsSync(this.#directoryOf(digest))) return;
      const directory = this.#scratch();
      await mkdir(directory, PRIVATE_DIRECTORY);
      try {
        await pullImage(reference, digest, this.#sources, { directory, signal });
        await rename(directory, this.#directoryOf(digest));
        this.#holders.set(digest, this.#holders.get(digest) ?? 0);
      } finally {
        await removeTree(directory);
      }
    };
    const done = this.#turns.take(fetch, signal).finally(() => {
      if (this.#pulls.get(digest)?.abort === abort) this.#pulls.delete(digest);
    });
    this.#pulls.set(digest, { done, abort });
    return done;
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
      // Before any wait, so that no start finds an image that is half removed.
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

/** Stops waiting for work that others may still want. */
async function unlessAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  const over = new AbortController();
  const aborted = signal.aborted ? Promise.resolve() : once(signal, "abort", { signal: over.signal });
  return Promise.race([work, aborted.then(() => Promise.reject(signal.reason as Error))]).finally(() =>
    over.abort(),
  );
}
