import { randomUUID } from "node:crypto";
import { mkdir, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { SandboxFailure } from "../driver.js";
import { fileName, ignoring, PRIVATE_DIRECTORY, removeTree, syncDirectory } from "../host/files.js";
import type { Transfer } from "./files.js";
import { damaged, readManifest, writeManifest } from "./manifest.js";
import { checkStoreId } from "./store-id.js";
import { packStream, streamFile, unpackStream } from "./streams.js";

const PART = "files";

/**
 * Directory trees that many snapshots need, each stored once at `STORE/shared/NAME`. A name must be a digest of
 * the tree's content, since the first tree to be stored under it stays.
 */
export class SharedTrees {
  readonly #store: string;
  readonly #storeId: string;

  constructor(store: string, storeId: string) {
    this.#store = store;
    this.#storeId = storeId;
  }

  /** Stores the tree at `root`, unless the store has it. Several agents may do so at once. */
  async save(name: string, root: string, transfer: Transfer): Promise<void> {
    await checkStoreId(this.#store, this.#storeId);
    const whole = this.#directoryOf(name);
    if (await readManifest(whole, name)) return;
    const partial = `${whole}.${randomUUID()}.partial`;
    await mkdir(partial, { recursive: true, mode: PRIVATE_DIRECTORY });
    try {
      const parts = { [PART]: await packStream(root, partial, PART, transfer) };
      const fidelity = SnapshotFidelity.VOLUMES;
      await writeManifest(partial, { format: 2, uuid: name, fidelity, actorTemplateUid: "", parts });
      await syncDirectory(partial);
      await rename(partial, whole).catch(ignoring("ENOTEMPTY", "EEXIST"));
    } finally {
      await removeTree(partial);
    }
    for (const above of [dirname(whole), this.#store]) await syncDirectory(above);
  }

  /** Recreates a tree at `root`, which must not exist. */
  async restore(name: string, root: string, transfer: Transfer): Promise<void> {
    await checkStoreId(this.#store, this.#storeId);
    const directory = this.#directoryOf(name);
    const manifest = await readManifest(directory, name);
    if (!manifest)
      throw new SandboxFailure("SnapshotMissing", `the snapshot needs ${directory}, which is gone`);
    const digest = manifest.format === 2 && manifest.parts[PART];
    if (!digest) throw damaged(directory, `it has no ${PART}`);
    await unpackStream(directory, streamFile(PART, digest), root, transfer);
  }

  #directoryOf(name: string): string {
    return join(this.#store, "shared", fileName(name));
  }
}
