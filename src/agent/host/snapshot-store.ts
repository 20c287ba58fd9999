import { randomUUID } from "node:crypto";
import { link, mkdir, readdir, readFile, rename, rmdir, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { SandboxFailure, type SavedSnapshot, type Snapshots } from "../driver.js";
import { fileName, ignoring, PRIVATE_DIRECTORY, removeTree, syncDirectory, writeSynced } from "./files.js";
import { damaged, type Manifest, readManifest, writeManifest } from "./snapshot-manifest.js";
import { copyBlobs, packTrees, type Parts, unpackTree } from "./snapshot-trees.js";

const ID_FILE = "store-id";
/** Ends the name of a snapshot's directory until all of it is on the disk. */
const PARTIAL = ".partial";

/** Snapshots in directories: durable ones at `STORE/ACTOR_UID/GENERATION-UUID`, local ones at `LOCAL/UUID`. */
export class SnapshotStore implements Snapshots {
  readonly store: string;
  readonly #durable: string;
  readonly #local: string;

  private constructor(id: string, durable: string, local: string) {
    this.store = id;
    this.#durable = durable;
    this.#local = local;
  }

  /** The store is known by an id inside it, since hosts may mount one store at two paths, or two at one. */
  static async open(durable: string, local: string): Promise<SnapshotStore> {
    await mkdir(durable, { recursive: true, mode: PRIVATE_DIRECTORY });
    const id = (await readId(durable)) ?? (await createId(durable));
    if (!/^[\da-f-]{36}$/.test(id)) throw new Error(`${join(durable, ID_FILE)} does not hold a UUID`);
    return new SnapshotStore(id, resolve(durable), local);
  }

  /** Saves directories, to which nothing may write meanwhile. */
  async save(
    actorUid: string,
    snapshot: SnapshotRef,
    { fidelity, parts }: { fidelity: SnapshotFidelity; parts: Parts },
    signal: AbortSignal,
  ): Promise<SavedSnapshot> {
    await this.#publish(actorUid, snapshot, signal, async (directory) => ({
      format: 1,
      uuid: snapshot.uuid,
      fidelity,
      parts: await packTrees(parts, directory, signal),
    }));
    return { fidelity, uri: this.#uriOf(actorUid, snapshot) };
  }

  /** Recreates saved directories, at paths that do not exist yet. */
  async restore(actorUid: string, snapshot: SnapshotRef, parts: Parts, signal: AbortSignal): Promise<void> {
    const directory = this.#directoryOf(actorUid, snapshot);
    const manifest = await this.#manifestOf(actorUid, snapshot);
    for (const [part, root] of Object.entries(parts)) {
      const entries = manifest.parts[part];
      if (!entries) throw damaged(directory, `it has no ${part}`);
      await unpackTree(entries, directory, root, signal);
    }
  }

  async find(actorUid: string, snapshot: SnapshotRef): Promise<SavedSnapshot | undefined> {
    const manifest = await readManifest(this.#directoryOf(actorUid, snapshot), snapshot.uuid);
    return manifest && { fidelity: manifest.fidelity, uri: this.#uriOf(actorUid, snapshot) };
  }

  async listLocal(): Promise<string[]> {
    const names = await readdir(this.#local);
    return names.flatMap((name) => /^[\da-f-]{36}/.exec(name) ?? []);
  }

  async removeLocal(uuid: string): Promise<void> {
    for (const suffix of ["", PARTIAL]) await removeTree(join(this.#local, fileName(uuid) + suffix));
  }

  async upload(actorUid: string, snapshot: SnapshotRef, signal: AbortSignal): Promise<string> {
    const durable = { ...snapshot, local: false };
    const local = { ...snapshot, local: true };
    if (!(await this.find(actorUid, durable))) {
      const manifest = await this.#manifestOf(actorUid, local);
      await this.#publish(actorUid, durable, signal, async (directory) => {
        await copyBlobs(manifest, this.#directoryOf(actorUid, local), directory, signal);
        return manifest;
      });
    }
    return this.#uriOf(actorUid, durable);
  }

  async sweep(actorUid: string, keepFromGeneration: number): Promise<void> {
    await this.#checkMounted();
    const directory = join(this.#durable, fileName(actorUid));
    for (const name of (await readdir(directory).catch(ignoring("ENOENT"))) ?? []) {
      if (Number(/^(\d+)-/.exec(name)?.[1]) < keepFromGeneration) await removeTree(join(directory, name));
    }
    await rmdir(directory).catch(ignoring("ENOENT", "ENOTEMPTY"));
  }

  /** A snapshot gets its name only when it is whole and on the disk, so a crash leaves all of it or none. */
  async #publish(
    actorUid: string,
    snapshot: SnapshotRef,
    signal: AbortSignal,
    fill: (directory: string) => Promise<Manifest>,
  ): Promise<void> {
    if (!snapshot.local) await this.#checkMounted();
    const whole = this.#directoryOf(actorUid, snapshot);
    const partial = whole + PARTIAL;
    await removeTree(partial);
    await mkdir(partial, { recursive: true, mode: PRIVATE_DIRECTORY });
    try {
      await writeManifest(partial, await fill(partial));
      await syncDirectory(partial);
      signal.throwIfAborted();
      await rename(partial, whole);
    } catch (error) {
      // The first error is the one to report, and a sweep takes what this leaves.
      await removeTree(partial).catch(() => undefined);
      throw error;
    }
    await syncDirectory(dirname(whole));
    if (!snapshot.local) await syncDirectory(this.#durable);
  }

  async #manifestOf(actorUid: string, snapshot: SnapshotRef): Promise<Manifest> {
    if (!snapshot.local) await this.#checkMounted();
    const directory = this.#directoryOf(actorUid, snapshot);
    const manifest = await readManifest(directory, snapshot.uuid);
    if (!manifest) throw new SandboxFailure("SnapshotMissing", `there is no snapshot in ${directory}`);
    return manifest;
  }

  /** Under a mount that has gone lies an empty directory, where no other agent would find a snapshot. */
  async #checkMounted(): Promise<void> {
    if ((await readId(this.#durable).catch(ignoring("ENOTDIR"))) === this.store) return;
    const message = `${this.#durable} is no longer the snapshot store that the agent opened; is it mounted?`;
    throw new SandboxFailure("StoreUnavailable", message, { workerFault: true });
  }

  #directoryOf(actorUid: string, { uuid, generation, local }: SnapshotRef): string {
    return local
      ? join(this.#local, fileName(uuid))
      : join(this.#durable, fileName(actorUid), `${generation}-${fileName(uuid)}`);
  }

  #uriOf(actorUid: string, snapshot: SnapshotRef): string {
    return snapshot.local ? "" : pathToFileURL(this.#directoryOf(actorUid, snapshot)).href;
  }
}

async function readId(directory: string): Promise<string | undefined> {
  return (await readFile(join(directory, ID_FILE), "utf8").catch(ignoring("ENOENT")))?.trim();
}

/** A link, unlike a rename, never replaces a file, so agents that start together agree on one id. */
async function createId(directory: string): Promise<string> {
  const id = randomUUID();
  const draft = join(directory, `${ID_FILE}.${id}`);
  await writeSynced(draft, `${id}\n`);
  await link(draft, join(directory, ID_FILE))
    .catch(ignoring("EEXIST"))
    .finally(() => unlink(draft));
  await syncDirectory(directory);
  return (await readId(directory)) ?? "";
}
