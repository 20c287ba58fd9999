import { mkdir, readdir, rename, rmdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { FoundSnapshot, SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { SandboxFailure, type SavedSnapshot, type Snapshots } from "../driver.js";
import { fileName, ignoring, PRIVATE_DIRECTORY, removeTree, syncDirectory } from "../host/files.js";
import { forEachAtOnce } from "../host/for-each-at-once.js";
import { readChecked, writeChunks } from "./files.js";
import { unpackTree } from "./format-1.js";
import { filesOf, inspectSnapshot } from "./inspect.js";
import { damaged, type Manifest, readManifest, type StreamDigest, writeManifest } from "./manifest.js";
import { SharedTrees } from "./shared-trees.js";
import { checkStoreId, openStoreId } from "./store-id.js";
import { packStream, streamFile, unpackStream } from "./streams.js";
import { checkGnuTar } from "./tar.js";

/** Ends the name of a snapshot's directory until all of it is on the disk. */
const PARTIAL = ".partial";
/** The most that the agent protocol lets a search report. */
const FOUND_SNAPSHOTS_MAX = 16;
/** In the order in which a snapshot is looked for. */
const FORMATS = [2, 1] as const;

type Format = Manifest["format"];
/** Directories by the name of their part. */
type Parts = Readonly<Record<string, string>>;

interface Located {
  readonly directory: string;
  readonly manifest: Manifest;
}

/**
 * Snapshots in directories: durable ones at `STORE/streams/ACTOR_UID/GENERATION-UUID`, local ones at `LOCAL/UUID`.
 * Durable ones of format 1 lie in `STORE/ACTOR_UID`, which agents that know no other format read and sweep.
 */
export class SnapshotStore implements Snapshots {
  readonly store: string;
  readonly shared: SharedTrees;
  readonly #durable: string;
  readonly #local: string;

  private constructor(id: string, durable: string, local: string) {
    this.store = id;
    this.shared = new SharedTrees(durable, id);
    this.#durable = durable;
    this.#local = local;
  }

  static async open(durable: string, local: string): Promise<SnapshotStore> {
    await checkGnuTar();
    await mkdir(durable, { recursive: true, mode: PRIVATE_DIRECTORY });
    return new SnapshotStore(await openStoreId(durable), resolve(durable), local);
  }

  /** Saves directories, to which nothing may write meanwhile. */
  async save(
    actorUid: string,
    snapshot: SnapshotRef,
    { fidelity, parts }: { fidelity: SnapshotFidelity; parts: Parts },
    signal: AbortSignal,
    advanced?: () => void,
  ): Promise<SavedSnapshot> {
    const { uuid, actorTemplateUid, sandboxRuntime } = snapshot;
    const uri = await this.#publish(actorUid, snapshot, 2, signal, async (directory) => {
      const streams: Record<string, StreamDigest> = {};
      for (const [part, root] of Object.entries(parts))
        streams[part] = await packStream(root, directory, part, { signal, advanced });
      return {
        format: 2,
        uuid,
        fidelity,
        writeTimeMs: Date.now(),
        actorTemplateUid,
        sandboxRuntime,
        parts: streams,
      };
    });
    return { fidelity, uri };
  }

  /** Recreates saved directories, at paths that do not exist yet. */
  async restore(
    actorUid: string,
    snapshot: SnapshotRef,
    parts: Parts,
    signal: AbortSignal,
    advanced?: () => void,
  ): Promise<void> {
    const { directory, manifest } = await this.#require(actorUid, snapshot);
    for (const [part, root] of Object.entries(parts)) {
      const content = manifest.parts[part];
      if (!content) throw damaged(directory, `it has no ${part}`);
      if (Array.isArray(content)) await unpackTree(directory, content, root, { signal, advanced });
      else await unpackStream(directory, streamFile(part, content), root, { signal, advanced });
    }
  }

  async find(actorUid: string, snapshot: SnapshotRef): Promise<SavedSnapshot | undefined> {
    const found = await this.#locate(actorUid, snapshot);
    return found && { fidelity: found.manifest.fidelity, uri: uriOf(found.directory, snapshot) };
  }

  async search(actorUid: string, signal: AbortSignal, advanced?: () => void): Promise<FoundSnapshot[]> {
    await checkStoreId(this.#durable, this.store);
    const found: FoundSnapshot[] = [];
    const candidates = (await this.#listDurable(actorUid)).sort((a, b) => b.generation - a.generation);
    for (const { directory, generation, uuid } of candidates) {
      if (found.length === FOUND_SNAPSHOTS_MAX) break;
      if (uuid.endsWith(PARTIAL)) continue;
      const usable = await inspectSnapshot(directory, { uuid, generation }, { signal, advanced });
      if (usable) found.push(usable);
    }
    // Check again: if the store was unmounted during the search, whole snapshots were left out as damaged.
    await checkStoreId(this.#durable, this.store);
    return found;
  }

  async listLocal(): Promise<string[]> {
    const names = await readdir(this.#local);
    return names.flatMap((name) => /^[\da-f-]{36}(?:\.[\da-f]{8})?/.exec(name) ?? []);
  }

  async removeLocal(uuid: string): Promise<void> {
    for (const suffix of ["", PARTIAL]) await removeTree(join(this.#local, fileName(uuid) + suffix));
  }

  async upload(
    actorUid: string,
    snapshot: SnapshotRef,
    signal: AbortSignal,
    advanced?: () => void,
  ): Promise<string> {
    const durable = { ...snapshot, local: false };
    const uploaded = await this.find(actorUid, durable);
    if (uploaded) return uploaded.uri;
    const { directory, manifest } = await this.#require(actorUid, { ...snapshot, local: true });
    return this.#publish(actorUid, durable, manifest.format, signal, async (partial) => {
      await forEachAtOnce(filesOf(manifest), (file) =>
        writeChunks(join(partial, file.name), readChecked(directory, file, { signal, advanced })),
      );
      return manifest;
    });
  }

  async sweep(actorUid: string, keepFromGeneration: number): Promise<void> {
    await checkStoreId(this.#durable, this.store);
    for (const { directory, generation } of await this.#listDurable(actorUid))
      if (generation < keepFromGeneration) await removeTree(directory);
    for (const format of FORMATS)
      await rmdir(this.#actorDirectory(actorUid, format)).catch(ignoring("ENOENT", "ENOTEMPTY"));
  }

  /** A snapshot gets its name only when it is whole and on the disk, so a crash leaves all or none. Gives its URI. */
  async #publish(
    actorUid: string,
    snapshot: SnapshotRef,
    format: Format,
    signal: AbortSignal,
    fill: (directory: string) => Promise<Manifest>,
  ): Promise<string> {
    if (!snapshot.local) await checkStoreId(this.#durable, this.store);
    const whole = this.#directoryOf(actorUid, snapshot, format);
    const partial = whole + PARTIAL;
    await removeTree(partial);
    await mkdir(partial, { recursive: true, mode: PRIVATE_DIRECTORY });
    try {
      await writeManifest(partial, await fill(partial));
      await syncDirectory(partial);
      signal.throwIfAborted();
      await rename(partial, whole);
    } catch (error) {
      // The first error is the one to report, and a later sweep removes whatever is left.
      await removeTree(partial).catch(() => undefined);
      throw error;
    }
    await syncDirectory(dirname(whole));
    if (!snapshot.local)
      for (const above of new Set([dirname(dirname(whole)), this.#durable])) await syncDirectory(above);
    return uriOf(whole, snapshot);
  }

  async #locate(actorUid: string, snapshot: SnapshotRef): Promise<Located | undefined> {
    for (const format of FORMATS) {
      const directory = this.#directoryOf(actorUid, snapshot, format);
      const manifest = await readManifest(directory, snapshot.uuid);
      if (manifest) return { directory, manifest };
    }
    return undefined;
  }

  async #require(actorUid: string, snapshot: SnapshotRef): Promise<Located> {
    if (!snapshot.local) await checkStoreId(this.#durable, this.store);
    const found = await this.#locate(actorUid, snapshot);
    if (found) return found;
    throw new SandboxFailure(
      "SnapshotMissing",
      `there is no snapshot in ${this.#directoryOf(actorUid, snapshot, 2)}`,
    );
  }

  /** The directories of an actor's durable snapshots. The `uuid` of a partial one ends in `.partial`. */
  async #listDurable(actorUid: string): Promise<{ directory: string; generation: number; uuid: string }[]> {
    const listed = [];
    for (const format of FORMATS) {
      const parent = this.#actorDirectory(actorUid, format);
      for (const name of (await readdir(parent).catch(ignoring("ENOENT"))) ?? []) {
        const [, generation, uuid] = /^(\d+)-(.+)/.exec(name) ?? [];
        if (uuid) listed.push({ directory: join(parent, name), generation: Number(generation), uuid });
      }
    }
    return listed;
  }

  #actorDirectory(actorUid: string, format: Format): string {
    return join(this.#durable, format === 1 ? "" : "streams", fileName(actorUid));
  }

  #directoryOf(actorUid: string, { uuid, generation, local }: SnapshotRef, format: Format): string {
    return local
      ? join(this.#local, fileName(uuid))
      : join(this.#actorDirectory(actorUid, format), `${generation}-${fileName(uuid)}`);
  }
}

function uriOf(directory: string, { local }: SnapshotRef): string {
  return local ? "" : pathToFileURL(directory).href;
}
