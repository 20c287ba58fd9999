import { randomUUID } from "node:crypto";
import { mkdir, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import PQueue from "p-queue";
import { ignoring, PRIVATE_DIRECTORY, removeTree } from "./files.js";

/** Past this many trees, a caller waits for its own to be removed, so that the disk cannot fill with them. */
const TREES_WAITING_MAX = 16;

/**
 * Removes trees in the background. Removing many files can take longer than saving them, and nobody need wait
 * for it.
 */
export class Trash {
  readonly #directory: string;
  readonly #removals = new PQueue({ concurrency: 1 });

  private constructor(directory: string) {
    this.#directory = directory;
  }

  static async open(directory: string): Promise<Trash> {
    const trash = new Trash(directory);
    await mkdir(directory, { recursive: true, mode: PRIVATE_DIRECTORY });
    for (const name of await readdir(directory)) void trash.#remove(join(directory, name));
    return trash;
  }

  /** Moves a tree into the trash, if it exists. It must be on the same file system. */
  async take(path: string): Promise<void> {
    const aside = join(this.#directory, randomUUID());
    if (!(await rename(path, aside).then(() => true, ignoring("ENOENT")))) return;
    const removal = this.#remove(aside);
    if (this.#removals.size >= TREES_WAITING_MAX) await removal;
  }

  emptied(): Promise<void> {
    return this.#removals.onIdle();
  }

  /** What cannot be removed is tried again when the trash is next opened. */
  #remove(path: string): Promise<void> {
    return this.#removals.add(() => removeTree(path)).catch(() => undefined);
  }
}
