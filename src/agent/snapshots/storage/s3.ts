import { basename, dirname } from "node:path/posix";
import { text } from "node:stream/consumers";
import { forEachAtOnce } from "../../host/for-each-at-once.js";
import { S3Bucket } from "./s3-bucket.js";
import type { S3Place } from "./s3-url.js";
import {
  type Folder,
  ID_FILE,
  type ListedFolder,
  MANIFEST_FILE,
  type OpenFile,
  PARTIAL,
  type PutFile,
  type Storage,
  type Transfer,
} from "./storage.js";

/** A failed save must be reported soon. What is not removed in this time is left to a sweep. */
const CLEAN_UP_MS_MAX = 3000;

/** A prefix of a bucket, with the same layout as a directory, so that either can be copied to the other. */
export class S3Storage implements Storage {
  readonly id: string;
  readonly #bucket: S3Bucket;

  private constructor(id: string, bucket: S3Bucket) {
    this.id = id;
    this.#bucket = bucket;
  }

  /** The id is the URL, so that an unused bucket holds nothing. A store that was moved here brings its own in a file. */
  static async open(place: S3Place, stallMs?: number): Promise<S3Storage> {
    const bucket = new S3Bucket(place, stallMs);
    const file = await bucket.get(ID_FILE, { signal: new AbortController().signal });
    const id = file ? (await text(file.content)).trim() : bucket.url;
    if (!/^[\w.:/-]{1,128}$/.test(id))
      throw new Error(`${bucket.url}/${ID_FILE} does not hold the id of a store`);
    return new S3Storage(id, bucket);
  }

  /** Each request fails by itself if the bucket is out of reach. */
  check(): Promise<void> {
    return Promise.resolve();
  }

  folder(path: string): Folder {
    return new S3Folder(this.#bucket, path);
  }

  async names(parent: string, transfer: Transfer): Promise<string[]> {
    const names: string[] = [];
    for await (const key of this.#bucket.keys(prefixOf(parent), transfer, { delimiter: "/" }))
      if (key.endsWith("/")) names.push(basename(key));
    return names;
  }

  async *list(parent: string, transfer: Transfer, after?: string): AsyncGenerator<ListedFolder> {
    let folder: { path: string; partial: boolean } | undefined;
    // "0" is the character after the slash, so this passes over all that is in that folder.
    for await (const key of this.#bucket.keys(prefixOf(parent), transfer, { after: after && `${after}0` })) {
      const path = dirname(key);
      // Some tools make an object, with a slash at its end, for each directory that they copy.
      if (key.endsWith("/") || path === (parent || ".")) continue;
      if (folder?.path !== path) {
        if (folder) yield folder;
        folder = { path, partial: true };
      }
      if (basename(key) === MANIFEST_FILE) folder.partial = path.endsWith(PARTIAL);
    }
    if (folder) yield folder;
  }
}

class S3Folder implements Folder {
  readonly location: string;
  readonly uri: string;
  readonly #bucket: S3Bucket;
  readonly #path: string;

  constructor(bucket: S3Bucket, path: string) {
    this.location = this.uri = `${bucket.url}/${path}`;
    this.#bucket = bucket;
    this.#path = path;
  }

  read(name: string, transfer: Transfer): Promise<OpenFile | undefined> {
    return this.#bucket.get(`${this.#path}/${name}`, transfer);
  }

  async write(fill: (put: PutFile) => Promise<string>, transfer: Transfer): Promise<void> {
    const manifest = await fill((name, chunks) =>
      this.#bucket.upload(`${this.#path}/${name}`, chunks, transfer),
    ).catch(async (error: unknown) => {
      await this.remove({ signal: AbortSignal.timeout(CLEAN_UP_MS_MAX) }).catch(() => undefined);
      throw error;
    });
    await this.#bucket.put(`${this.#path}/${MANIFEST_FILE}`, Buffer.from(manifest), transfer);
  }

  /** The manifest goes first, so that a removal that is cut short leaves nothing that looks whole. */
  async remove(transfer: Transfer): Promise<void> {
    const keys: string[] = [];
    for await (const key of this.#bucket.keys(this.#path, transfer))
      if ([this.#path, this.#path + PARTIAL].some((path) => key.startsWith(`${path}/`))) keys.push(key);
    const isManifest = (key: string): boolean => basename(key) === MANIFEST_FILE;
    for (const group of [keys.filter(isManifest), keys.filter((key) => !isManifest(key))])
      await forEachAtOnce(group, (key) => this.#bucket.delete(key, transfer));
  }
}

function prefixOf(parent: string): string {
  return parent && `${parent}/`;
}
