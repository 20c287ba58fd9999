import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import type { EndedRuns, SavedSnapshot } from "../driver.js";
import { failAs } from "../fail-as.js";
import { fileName, ignoring, PRIVATE_DIRECTORY, PRIVATE_FILE } from "../host/files.js";
import { lastBytes } from "../host/output-tail.js";
import type { Trash } from "../host/trash.js";
import { WorkQueue } from "../host/work-queue.js";
import type { SnapshotStore } from "./store.js";

/**
 * A worker that was away may have hundreds of runs to salvage. They must not take the whole disk from
 * starting actors.
 */
const SALVAGES_AT_ONCE_MAX = 4;

/** A directory with `SANDBOX_ID/volumes` and `SANDBOX_ID/output` for each run that was stopped unsaved. */
export class EndedRunDirectory implements EndedRuns {
  readonly location: string;
  readonly #snapshots: SnapshotStore;
  readonly #trash: Trash;
  readonly #salvages = new WorkQueue(SALVAGES_AT_ONCE_MAX);

  constructor(location: string, snapshots: SnapshotStore, trash: Trash) {
    this.location = location;
    this.#snapshots = snapshots;
    this.#trash = trash;
  }

  /** Takes the files of a workload that was started, and whose processes have all ended. It may be repeated. */
  async keep(sandboxId: string, volumes: string, output: Uint8Array): Promise<void> {
    await mkdir(this.#path(sandboxId), { recursive: true, mode: PRIVATE_DIRECTORY });
    if (existsSync(volumes)) await rename(volumes, this.#path(sandboxId, "volumes"));
    if (output.length === 0) return;
    // On a full disk the output is lost, so that the sandbox can still be stopped.
    await writeFile(this.#path(sandboxId, "output"), output, { mode: PRIVATE_FILE }).catch(
      ignoring("ENOSPC"),
    );
  }

  async output(sandboxId: string, bytesMax: number): Promise<Uint8Array | undefined> {
    const output = await readFile(this.#path(sandboxId, "output")).catch(ignoring("ENOENT"));
    return output && lastBytes(output, bytesMax);
  }

  async list(): Promise<string[]> {
    return (await readdir(this.location).catch(ignoring("ENOENT"))) ?? [];
  }

  async salvage(
    sandboxId: string,
    actorUid: string,
    snapshot: SnapshotRef,
    signal: AbortSignal,
  ): Promise<SavedSnapshot | undefined> {
    const volumes = this.#path(sandboxId, "volumes");
    const write = async (): Promise<SavedSnapshot | undefined> => {
      // An earlier agent process may have ended between writing it and reporting it.
      const written = await this.#snapshots.find(actorUid, snapshot, signal);
      if (written || !(await readdir(volumes).catch(ignoring("ENOENT")))?.length) return written;
      const content = { fidelity: snapshot.fidelity, parts: { volumes } };
      return this.#snapshots.save(actorUid, snapshot, content, { signal });
    };
    return this.#salvages.run({ signal }, write).catch(failAs(`the files stay in ${volumes}`));
  }

  /**
   * Resolves once the salvages and removals under way have ended, so that none overlaps with the next agent
   * process.
   */
  async idle(): Promise<void> {
    await this.#salvages.idle();
    await this.#trash.emptied();
  }

  discard(sandboxId: string): Promise<void> {
    return this.#trash.take(this.#path(sandboxId));
  }

  #path(sandboxId: string, name = ""): string {
    return join(this.location, fileName(sandboxId), name);
  }
}
