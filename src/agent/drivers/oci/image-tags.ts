import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { DIGEST, type ImageReference } from "./image-reference.js";
import { type ImageSources, isOutage, resolveTag } from "./image-source.js";

/** Long enough that a burst of starts asks the registry once, and short enough that a moved tag is soon noticed. */
const TAG_MEMORY_MS = 30_000;
/** Far more than a worker has images. The file is written whole, so it must stay small. */
const KNOWN_TAGS_MAX = 1024;
/** A start that can do without the registry's answer must not spend its whole deadline on waiting for it. */
export const OPTIONAL_ANSWER_TIMEOUT_MS = 10_000;

const fileSchema = z.array(z.tuple([z.string(), z.string().regex(DIGEST)]));

interface Cache {
  readonly isCached: (digest: string) => boolean;
  /** Aborts when the cache closes. */
  readonly signal: AbortSignal;
}

/** Turns tags into digests, and keeps each tag's last one in a file for when its registry is down. */
export class ImageTags {
  readonly #file: string;
  readonly #sources: ImageSources;
  readonly #cache: Cache;
  /** Recent answers of registries. Starts that ask at the same time share one request. */
  readonly #recent = new LRUCache<string, string, ImageReference>({
    max: KNOWN_TAGS_MAX,
    ttl: TAG_MEMORY_MS,
    fetchMethod: (_name, _stale, { context }) => this.#lookUp(context),
  });
  /** The last digest of each tag whose image was cached. */
  readonly #known = new LRUCache<string, string>({ max: KNOWN_TAGS_MAX });

  constructor(file: string, sources: ImageSources, cache: Cache) {
    this.#file = file;
    this.#sources = sources;
    this.#cache = cache;
    try {
      for (const [name, digest] of fileSchema.parse(JSON.parse(readFileSync(file, "utf8"))))
        this.#known.set(name, digest);
    } catch {
      // A file that is missing or damaged counts as empty.
    }
  }

  resolve(reference: ImageReference): Promise<string> {
    if (!reference.registry) return this.#lookUp(reference);
    return this.#recent.forceFetch(nameOf(reference), { context: reference });
  }

  /** Call it once the image is cached, so that a pull that fails does not displace the digest before it. */
  remember(reference: ImageReference, digest: string): void {
    if (!reference.registry) return;
    const name = nameOf(reference);
    const last = this.#known.get(name);
    this.#known.set(name, digest);
    if (last !== digest) this.#save();
  }

  async #lookUp(reference: ImageReference): Promise<string> {
    const last = this.#known.peek(nameOf(reference));
    const fallback = last && this.#cache.isCached(last) ? last : undefined;
    const signal = AbortSignal.any([this.#cache.signal]);
    const timeoutMs = fallback ? OPTIONAL_ANSWER_TIMEOUT_MS : undefined;
    try {
      return await resolveTag(reference, this.#sources, { signal, timeoutMs });
    } catch (error) {
      signal.throwIfAborted();
      if (fallback && isOutage(error)) return fallback;
      // A tag that was withdrawn must not come back with the next outage.
      if (!isOutage(error) && this.#known.delete(nameOf(reference))) this.#save();
      throw error;
    }
  }

  #save(): void {
    try {
      writeFileSync(`${this.#file}.partial`, JSON.stringify([...this.#known.entries()].reverse()));
      renameSync(`${this.#file}.partial`, this.#file);
    } catch {
      // The file only helps in an outage after a restart, which is no reason to fail this start.
    }
  }
}

function nameOf({ registry = "", path, tag }: ImageReference): string {
  return `${registry}/${path}:${tag}`;
}
