import { readdir } from "node:fs/promises";
import type { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { FoundSnapshot, SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { SHARED_SNAPSHOTS, SNAPSHOT_CACHE, SNAPSHOT_STREAMS } from "../../model/features.js";
import { tracedStep } from "../../tracing/tracing.js";
import { SandboxFailure, type SavedSnapshot, type Snapshots, type StorePage } from "../driver.js";
import { fileName } from "../host/files.js";
import { forEachAtOnce } from "../host/for-each-at-once.js";
import { settleAll } from "../host/settle-all.js";
import type { SnapshotCache } from "./cache.js";
import { listSnapshots, searchSnapshots, snapshotsOf } from "./catalog.js";
import { readChecked } from "./files.js";
import { unpackTree } from "./format-1.js";
import { filesOf } from "./inspect.js";
import { type Format, FORMATS, type SnapshotName, snapshotPath } from "./layout.js";
import {
  damaged,
  encodeManifest,
  ignoreDamage,
  type Manifest,
  readManifest,
  type StreamDigest,
} from "./manifest.js";
import { SharedTrees } from "./shared-trees.js";
import { DirectoryFolder } from "./storage/directory.js";
import type { Folder, PutFile, Storage, Transfer } from "./storage/storage.js";
import { packStream, type PartSource, restoreStream, streamFile } from "./streams.js";
import { checkGnuTar } from "./tar.js";

/** A runtime only reads the files of this part, so the cache keeps them unpacked, and a restore links to them. */
const MEMORY = "memory";

/** What the store keeps on the worker's own disk. */
export interface WorkerPlaces {
  /** Holds a directory for each local snapshot. */
  readonly local: string;
  /** Holds the shared trees. */
  readonly trees: string;
  readonly cache?: SnapshotCache;
}

/** What goes into a snapshot. */
export interface Content {
  readonly fidelity: SnapshotFidelity;
  /** Nothing may write to them during the save. */
  readonly parts: Readonly<Record<string, PartSource>>;
  /** The shared trees that it needs. */
  readonly trees?: string[];
}

interface Located {
  readonly folder: Folder;
  readonly manifest: Manifest;
}

/** Saves and restores snapshots: durable ones in a storage, and local ones in a directory of the worker. */
export class SnapshotStore implements Snapshots {
  readonly store: string;
  /** Those of the agent's features that depend on its store alone. */
  readonly features: readonly string[];
  readonly shared: SharedTrees;
  readonly #storage: Storage;
  readonly #local: string;
  readonly #cache: SnapshotCache | undefined;

  private constructor(storage: Storage, { local, trees, cache }: WorkerPlaces) {
    this.store = storage.id;
    this.features = [SNAPSHOT_STREAMS, SHARED_SNAPSHOTS, ...(cache ? [SNAPSHOT_CACHE] : [])];
    this.shared = new SharedTrees(storage, trees);
    this.#storage = storage;
    this.#local = local;
    this.#cache = cache;
  }

  static async open(storage: Storage, places: WorkerPlaces): Promise<SnapshotStore> {
    await checkGnuTar();
    return new SnapshotStore(storage, places);
  }

  async save(
    actorUid: string,
    snapshot: SnapshotRef,
    { fidelity, parts, trees }: Content,
    transfer: Transfer,
  ): Promise<SavedSnapshot> {
    const { uuid, actorTemplateUid, sandboxRuntime } = snapshot;
    const cache = snapshot.local ? undefined : this.#cache;
    const uri = await this.#write(actorUid, snapshot, { format: 2, trees }, transfer, async (put) => {
      const streams: Record<string, StreamDigest> = {};
      for (const [part, source] of Object.entries(parts)) {
        const unpacked = part === MEMORY && typeof source === "string";
        if (unpacked) await cache?.keepFiles({ uuid, part }, source);
        const putAndKeep: PutFile = (name, chunks) =>
          put(name, cache && !unpacked ? cache.keepStream({ uuid, part }, chunks) : chunks);
        streams[part] = await packStream(source, part, putAndKeep, transfer);
      }
      const writeTimeMs = Date.now();
      return {
        format: 2,
        uuid,
        fidelity,
        writeTimeMs,
        actorTemplateUid,
        sandboxRuntime,
        parts: streams,
        trees,
      };
    });
    return { fidelity, uri };
  }

  /** Recreates saved directories, by the name of their part, at paths that do not exist yet. */
  async restore(
    actorUid: string,
    snapshot: SnapshotRef,
    parts: Readonly<Record<string, string>>,
    transfer: Transfer,
  ): Promise<void> {
    const writerUid = snapshot.writerUid || actorUid;
    const restorePart = ([part, root]: [string, string]): Promise<void> =>
      this.#restorePart(writerUid, snapshot, { part, root }, transfer);
    const attributes = { "berth.snapshot": snapshot.uuid, "berth.snapshot.parts": Object.keys(parts).join() };
    await tracedStep("restore snapshot", attributes, () => settleAll(Object.entries(parts).map(restorePart)));
  }

  async find(
    actorUid: string,
    snapshot: SnapshotRef,
    signal = uninterrupted().signal,
  ): Promise<SavedSnapshot | undefined> {
    const found = await this.#locate(actorUid, snapshot, { signal });
    return found && { fidelity: found.manifest.fidelity, uri: uriOf(found.folder, snapshot) };
  }

  search(
    actorUid: string,
    signal: AbortSignal,
    advanced?: () => void,
    borrowed?: SnapshotRef,
  ): Promise<FoundSnapshot[]> {
    return searchSnapshots(this.#storage, actorUid, borrowed, { signal, advanced });
  }

  async listLocal(): Promise<string[]> {
    const names = await readdir(this.#local);
    return names.flatMap((name) => /^[\da-f-]{36}(?:\.[\da-f]{8})?/.exec(name) ?? []);
  }

  /** The shared trees that local snapshots need. The store does not have them until such a snapshot is uploaded. */
  async treesOfLocal(): Promise<string[]> {
    const trees: string[] = [];
    await forEachAtOnce(await this.listLocal(), async (uuid) => {
      const manifest = await readManifest(this.#localFolder(uuid), uuid, uninterrupted()).catch(ignoreDamage);
      if (manifest?.format === 2) trees.push(...(manifest.trees ?? []));
    });
    return trees;
  }

  removeLocal(uuid: string): Promise<void> {
    return this.#localFolder(uuid).remove(uninterrupted());
  }

  async upload(
    actorUid: string,
    snapshot: SnapshotRef,
    signal: AbortSignal,
    advanced?: () => void,
  ): Promise<string> {
    const transfer = { signal, advanced };
    const durable = { ...snapshot, local: false };
    const uploaded = await this.find(actorUid, durable, signal);
    if (uploaded) return uploaded.uri;
    const { folder, manifest } = await this.#require(actorUid, { ...snapshot, local: true }, transfer);
    const cache = manifest.format === 2 ? this.#cache : undefined;
    return this.#write(actorUid, durable, manifest, transfer, async (put) => {
      for (const part of Object.keys(manifest.parts)) {
        await forEachAtOnce(filesOf(manifest, part), (file) => {
          const chunks = readChecked(folder, file, transfer);
          return put(file.name, cache?.keepStream({ uuid: snapshot.uuid, part }, chunks) ?? chunks);
        });
      }
      return manifest;
    });
  }

  sweep(actorUid: string, keepFromGeneration: number, keepUuids: readonly string[] = []): Promise<void> {
    const kept = new Set(keepUuids);
    return this.#removeMatching(
      actorUid,
      ({ generation, uuid }) => generation < keepFromGeneration && !kept.has(uuid),
      uninterrupted(),
    );
  }

  list(pageToken: string, signal: AbortSignal, advanced?: () => void): Promise<StorePage> {
    return listSnapshots(this.#storage, pageToken, { signal, advanced });
  }

  async remove(
    snapshots: readonly SnapshotName[],
    signal: AbortSignal,
    advanced?: () => void,
  ): Promise<void> {
    const transfer = { signal, advanced };
    for (const { actorUid, generation, uuid } of snapshots)
      await this.#removeMatching(
        actorUid,
        (each) => each.generation === generation && each.uuid === uuid,
        transfer,
      );
  }

  async #removeMatching(
    actorUid: string,
    isGone: (snapshot: SnapshotName) => boolean,
    transfer: Transfer,
  ): Promise<void> {
    await this.#storage.check();
    for (const { folder, uuid } of (await snapshotsOf(this.#storage, actorUid, transfer)).filter(isGone)) {
      this.#cache?.forget(uuid);
      await folder.remove(transfer);
    }
    await this.shared.release(actorUid, isGone, transfer);
  }

  #restorePart(
    writerUid: string,
    snapshot: SnapshotRef,
    { part, root }: { part: string; root: string },
    transfer: Transfer,
  ): Promise<void> {
    const cache = snapshot.local ? undefined : this.#cache;
    const key = { uuid: snapshot.uuid, part };
    const download = async (downloading: Transfer): Promise<void> => {
      const { folder, manifest } = await this.#require(writerUid, snapshot, downloading);
      const content = manifest.parts[part];
      if (!content) throw damaged(folder, `it has no ${part}`);
      const keep = cache && part !== MEMORY ? cache.keepStream.bind(cache, key) : undefined;
      if (Array.isArray(content)) await unpackTree(folder, content, root, downloading);
      else await restoreStream(folder, streamFile(part, content), root, downloading, keep);
      if (part === MEMORY) await cache?.keepFiles(key, root);
    };
    return cache ? cache.restore(key, root, transfer, download) : download(transfer);
  }

  /** Gives the snapshot's URI. */
  async #write(
    actorUid: string,
    snapshot: SnapshotRef,
    { format, trees = [] }: { format: Format; trees?: readonly string[] },
    transfer: Transfer,
    fill: (put: PutFile) => Promise<Manifest>,
  ): Promise<string> {
    if (!snapshot.local) await this.#storage.check();
    for (const tree of trees)
      await (snapshot.local
        ? this.shared.sync(tree)
        : this.shared.keepFor({ ...snapshot, actorUid }, tree, transfer));
    const folder = this.#folderOf(actorUid, snapshot, format);
    try {
      await folder.write((put) => fill(put).then(encodeManifest), transfer);
    } catch (error) {
      this.#cache?.forget(snapshot.uuid);
      throw error;
    }
    return uriOf(folder, snapshot);
  }

  async #locate(actorUid: string, snapshot: SnapshotRef, transfer: Transfer): Promise<Located | undefined> {
    for (const format of FORMATS) {
      const folder = this.#folderOf(actorUid, snapshot, format);
      const manifest = await readManifest(folder, snapshot.uuid, transfer);
      if (manifest) return { folder, manifest };
    }
    return undefined;
  }

  async #require(actorUid: string, snapshot: SnapshotRef, transfer: Transfer): Promise<Located> {
    if (!snapshot.local) await this.#storage.check();
    const found = await this.#locate(actorUid, snapshot, transfer);
    if (found) return found;
    const { location } = this.#folderOf(actorUid, snapshot, 2);
    throw new SandboxFailure("SnapshotMissing", `there is no snapshot in ${location}`);
  }

  #folderOf(actorUid: string, { uuid, generation, local }: SnapshotRef, format: Format): Folder {
    return local
      ? this.#localFolder(uuid)
      : this.#storage.folder(snapshotPath({ actorUid, generation, uuid }, format));
  }

  #localFolder(uuid: string): Folder {
    return new DirectoryFolder(this.#local, fileName(uuid));
  }
}

function uriOf(folder: Folder, { local }: SnapshotRef): string {
  return local ? "" : folder.uri;
}

/** For calls that have no signal. Each request to a storage has its own limit. */
function uninterrupted(): Transfer {
  return { signal: new AbortController().signal };
}
