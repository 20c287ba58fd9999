import { chmodSync, mkdtempSync, rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const TMPFS_MAGIC = 0x01021994;

let scratch: string | undefined;

/** Points TMPDIR at a new directory that goes with this process, so that an interrupted run leaves no files. */
export function enterScratch(): void {
  if (statfsSync(tmpdir()).type === TMPFS_MAGIC) {
    throw new Error(
      `${tmpdir()} is in memory, where a commit costs nothing: set TMPDIR to a place on a disk`,
    );
  }
  scratch = process.env.TMPDIR = mkdtempSync(join(tmpdir(), "berth-bench-"));
  // Under root, PostgreSQL runs as another user, who must get through to its own directory.
  chmodSync(scratch, 0o711);
  removeScratchLast();
}

/** Puts the removal after the exit handlers so far, which end the servers that write there. */
export function removeScratchLast(): void {
  process.off("exit", remove).on("exit", remove);
}

function remove(): void {
  if (scratch) rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
}
