import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { SandboxFailure } from "../driver.js";
import { fileName, removeTree, syncDirectory } from "../host/files.js";
import { forEachAtOnce } from "../host/for-each-at-once.js";
import { WorkQueue } from "../host/work-queue.js";
import { type SnapshotName, snapshotIn, snapshotPath } from "./layout.js";
import { damaged, encodeManifest, readManifest } from "./manifest.js";
import { type Folder, MANIFEST_FILE, PARTIAL, type Storage, type Transfer } from "./storage/storage.js";
import { packStream, restoreStream, streamFile } from "./streams.js";

const SHARED = "shared";
const PART = "files";

/**
 * Directory trees that many snapshots need. Each is stored once, and goes with the last of them. A tree's name must be
 * a digest of its content. Below `shared/NAME` in the store lie:
 *
 *     users/ACTOR_UID/GENERATION-UUID   a mark for each snapshot that needs the tree
 *     copies/UUID                       the tree, named for the snapshot whose save uploaded it
 *     retired/UUID                      a mark on a copy that a sweep may be about to remove
 *
 * Agents share no lock. A save first marks its use, and then relies only on a copy that is not retired. A sweep first
 * retires a copy, and then removes it only if it sees no use. So at least one of the two sees the other's mark.
 */
export class SharedTrees {
  /** Holds this worker's own copy of each tree, under its name. */
  readonly directory: string;
  readonly #storage: Storage;
  /** One at a time, so that saves which begin together upload a tree once. */
  readonly #uploads = new WorkQueue(1);

  constructor(storage: Storage, directory: string) {
    this.#storage = storage;
    this.directory = directory;
  }

  /** Makes sure that the store has the tree for as long as it has the snapshot. */
  async keepFor(user: SnapshotName, tree: string, transfer: Transfer): Promise<void> {
    await mark(this.#folder(tree, "users", snapshotPath(user, 1)), transfer);
    if (await this.#hasCopyFor(user, tree, transfer)) return;
    await this.#uploads.run(transfer, async (advanced) => {
      const upload = { signal: transfer.signal, advanced };
      if (await this.#hasCopyFor(user, tree, upload)) return;
      await this.#folder(tree, "copies", user.uuid).write(async (put) => {
        const parts = { [PART]: await packStream(join(this.directory, tree), PART, put, upload) };
        const fidelity = SnapshotFidelity.VOLUMES;
        return encodeManifest({ format: 2, uuid: tree, fidelity, actorTemplateUid: "", parts });
      }, upload);
    });
  }

  /** Makes sure that this worker's copy would survive a power cut, as the local snapshot that needs it does. */
  async sync(tree: string): Promise<void> {
    const root = join(this.directory, fileName(tree));
    const inside = (await readdir(root, { recursive: true })).map((name) => join(root, name));
    await forEachAtOnce([...inside, root, this.directory], syncDirectory);
  }

  /** Recreates a tree at `root`, which must not exist. */
  async restore(tree: string, root: string, transfer: Transfer): Promise<void> {
    await this.#storage.check();
    const { location } = this.#folder(tree);
    let failure: unknown = new SandboxFailure(
      "SnapshotMissing",
      `the snapshot needs ${location}, which is gone`,
    );
    // Each is tried, since a sweep may be removing one.
    for (const copy of await this.#names(tree, "copies", transfer)) {
      const folder = this.#folder(tree, "copies", copy);
      try {
        const manifest = !copy.endsWith(PARTIAL) && (await readManifest(folder, tree, transfer));
        if (!manifest) continue;
        const digest = manifest.format === 2 && manifest.parts[PART];
        if (!digest) throw damaged(folder, `it has no ${PART}`);
        await restoreStream(folder, streamFile(PART, digest), root, transfer);
        return;
      } catch (error) {
        failure = error;
        await removeTree(root);
      }
    }
    throw failure;
  }

  /** Ends the uses by those of an actor's snapshots that are gone, and removes each tree that then has none. */
  async release(
    actorUid: string,
    isGone: (user: SnapshotName) => boolean,
    transfer: Transfer,
  ): Promise<void> {
    for (const tree of await this.#storage.names(SHARED, transfer)) {
      let isUsed = false;
      for await (const user of this.#users(tree, transfer, fileName(actorUid))) {
        if (isGone(user)) await this.#endUse(user, tree, transfer);
        else isUsed = true;
      }
      if (!isUsed) await this.#removeIfUnused(tree, transfer);
    }
  }

  async #endUse(user: SnapshotName, tree: string, transfer: Transfer): Promise<void> {
    // Its agent may have been killed while it uploaded the tree.
    const copy = this.#folder(tree, "copies", user.uuid);
    if (!(await isWhole(copy, transfer))) await copy.remove(transfer);
    await this.#folder(tree, "users", snapshotPath(user, 1)).remove(transfer);
  }

  async #removeIfUnused(tree: string, transfer: Transfer): Promise<void> {
    if (await this.#isUsed(tree, transfer)) return;
    const names = [
      ...(await this.#names(tree, "copies", transfer)),
      ...(await this.#names(tree, "retired", transfer)),
    ];
    const copies = new Set(names.map((name) => basename(name, PARTIAL)));
    for (const copy of copies) await mark(this.#folder(tree, "retired", copy), transfer);
    if (await this.#isUsed(tree, transfer)) return;
    for (const copy of copies)
      for (const kind of ["copies", "retired"]) await this.#folder(tree, kind, copy).remove(transfer);
  }

  /** A snapshot's own copy will do even if it is retired, since its use was marked before that copy was begun. */
  async #hasCopyFor(user: SnapshotName, tree: string, transfer: Transfer): Promise<boolean> {
    for (const copy of await this.#names(tree, "copies", transfer)) {
      if (copy.endsWith(PARTIAL)) continue;
      // In this order, since a sweep removes the mark after the copy.
      if (copy !== user.uuid && (await isWhole(this.#folder(tree, "retired", copy), transfer))) continue;
      if (await isWhole(this.#folder(tree, "copies", copy), transfer)) return true;
    }
    return false;
  }

  async #isUsed(tree: string, transfer: Transfer): Promise<boolean> {
    return !(await this.#users(tree, transfer).next()).done;
  }

  async *#users(tree: string, transfer: Transfer, actorUid = ""): AsyncGenerator<SnapshotName> {
    const users = pathOf(tree, "users");
    for await (const { path, partial } of this.#storage.list(join(users, actorUid), transfer)) {
      const user = snapshotIn({ path: path.slice(users.length + 1), partial });
      if (user) yield user;
    }
  }

  #names(tree: string, kind: string, transfer: Transfer): Promise<string[]> {
    return this.#storage.names(pathOf(tree, kind), transfer);
  }

  #folder(tree: string, ...below: string[]): Folder {
    return this.#storage.folder(pathOf(tree, ...below));
  }
}

function pathOf(tree: string, ...below: string[]): string {
  return join(SHARED, fileName(tree), ...below);
}

async function isWhole(folder: Folder, transfer: Transfer): Promise<boolean> {
  const manifest = await folder.read(MANIFEST_FILE, transfer);
  manifest?.content.on("error", () => undefined).resume();
  return manifest !== undefined;
}

/** A mark is a folder with an empty manifest. */
async function mark(folder: Folder, transfer: Transfer): Promise<void> {
  if (!(await isWhole(folder, transfer))) await folder.write(() => Promise.resolve(""), transfer);
}
