import { setTimeout as sleep } from "node:timers/promises";
import { SnapshotFidelity } from "../../../../gen/ateapi/common_pb.js";
import type { SnapshotRef } from "../../../../gen/berth/v1/agent_pb.js";
import { messageOf } from "../../../model/text.js";
import { SandboxFailure, type SavedSnapshot } from "../../driver.js";
import { removeTree } from "../../host/files.js";
import { waitFor } from "../../host/run-tool.js";
import type { SnapshotStore } from "../../snapshots/store.js";
import type { Bundle, SandboxRecord } from "./bundle.js";
import type { Cgroup } from "./cgroup.js";
import {
  CHECKPOINT_TIMEOUT_MS,
  type Container,
  isAlive,
  type Monitor,
  MONITOR_GRACE_MS,
} from "./container.js";
import type { OciRuntime } from "./runtimes.js";

export interface SaveHost {
  readonly runtime: OciRuntime;
  readonly snapshots: SnapshotStore;
}

/** What a save needs of its sandbox. */
interface Saveable {
  readonly record: SandboxRecord;
  readonly bundle: Bundle;
  readonly container: Container;
  readonly cgroup: Cgroup;
  /** Closes its tunnel and stops watching it, so that its end at the checkpoint is not reported as a failure. */
  withdraw(): Promise<void>;
  /** Undoes `withdraw`. */
  returnToService(monitor: Monitor): void;
  /** Runs it again from the checkpoint in its bundle. */
  restart(): Promise<void>;
  lose(failure: SandboxFailure): void;
}

/** An interactive sandbox's root lies among its volumes. */
export function fidelityOfFiles({ guestBuild }: SandboxRecord, asked: SnapshotRef): SnapshotFidelity {
  return guestBuild && asked.fidelity >= SnapshotFidelity.ROOTFS
    ? SnapshotFidelity.ROOTFS
    : SnapshotFidelity.VOLUMES;
}

/** The shared trees whose files a sandbox's memory refers to. */
export function treesOf({ guestBuild }: SandboxRecord): string[] {
  return guestBuild ? [guestBuild] : [];
}

/** Why a snapshot holds less than was asked for, if it does and nothing has failed. */
export function unsupported({ checkpoints, program }: OciRuntime, asked: SnapshotRef): SavedSnapshot["loss"] {
  const memory = checkpoints
    ? `this ${program} cannot save the memory of a sandbox that runs on`
    : `${program} cannot save memory`;
  const isAboutRoot = checkpoints && asked.fidelity !== SnapshotFidelity.MEMORY;
  return { reason: "Unsupported", message: isAboutRoot ? "the root is read-only, and is not saved" : memory };
}

/** The writing of one snapshot. If that fails, the sandbox runs on, or has been told that it is lost. */
export class Save {
  readonly #snapshot: SnapshotRef;
  readonly #host: SaveHost;
  readonly #sandbox: Saveable;
  #advanced: (() => void) | undefined;

  constructor(snapshot: SnapshotRef, host: SaveHost, sandbox: Saveable) {
    this.#snapshot = snapshot;
    this.#host = host;
    this.#sandbox = sandbox;
  }

  async run(signal: AbortSignal, advanced: () => void): Promise<SavedSnapshot> {
    this.#advanced = advanced;
    const { runtime, snapshots } = this.#host;
    // An earlier agent process may have ended between writing it and stopping the sandbox.
    const written = await snapshots.find(this.#sandbox.record.actorUid, this.#snapshot, signal);
    if (written) return written;
    const withMemory = runtime.checkpoints && this.#snapshot.fidelity === SnapshotFidelity.MEMORY;
    if (withMemory) return this.#saveMemory();
    const saved = await this.#saveVolumes(signal);
    if (saved.fidelity >= this.#snapshot.fidelity) return saved;
    return { ...saved, loss: unsupported(runtime, this.#snapshot) };
  }

  /** The workload is frozen, not killed, so that it can go on if the save fails. */
  async #saveVolumes(signal: AbortSignal): Promise<SavedSnapshot> {
    try {
      await this.#sandbox.container.pause();
      return await this.#storeVolumes(signal);
    } catch (error) {
      await this.#sandbox.container.resume().catch(() => undefined);
      if ((await this.#sandbox.container.status()) !== "running") this.#lose(error);
      throw error;
    }
  }

  /** Not to be interrupted: from the checkpoint on, the workload exists only in its files. */
  async #saveMemory(): Promise<SavedSnapshot> {
    const { volumes, memory } = this.#sandbox.bundle;
    const fault = await this.#checkpoint();
    const limit = AbortSignal.timeout(CHECKPOINT_TIMEOUT_MS);
    if (fault !== undefined)
      return {
        ...(await this.#saveVolumesLeft(limit)),
        loss: { reason: "CheckpointFailed", message: fault },
      };
    try {
      const content = {
        fidelity: SnapshotFidelity.MEMORY,
        parts: { volumes, memory },
        trees: treesOf(this.#sandbox.record),
      };
      return await this.#host.snapshots.save(
        this.#sandbox.record.actorUid,
        this.#snapshot,
        content,
        limit,
        this.#advanced,
      );
    } catch (error) {
      await this.#sandbox.restart().catch(() => this.#lose(error));
      throw error;
    }
  }

  /** The memory has gone with the sandbox, but the volumes are as a crash would leave them. */
  async #saveVolumesLeft(signal: AbortSignal): Promise<SavedSnapshot> {
    try {
      await waitFor("the sandbox's processes to end", () => this.#sandbox.cgroup.kill());
      await removeTree(this.#sandbox.bundle.memory);
      return await this.#storeVolumes(signal);
    } catch (error) {
      this.#lose(error);
      throw error;
    }
  }

  #storeVolumes(signal: AbortSignal): Promise<SavedSnapshot> {
    const fidelity = fidelityOfFiles(this.#sandbox.record, this.#snapshot);
    const content = { fidelity, parts: { volumes: this.#sandbox.bundle.volumes } };
    return this.#host.snapshots.save(
      this.#sandbox.record.actorUid,
      this.#snapshot,
      content,
      signal,
      this.#advanced,
    );
  }

  /**
   * Takes the checkpoint. If that fails and ends the sandbox, it gives the cause. If it rejects, the sandbox
   * runs on.
   */
  async #checkpoint(): Promise<string | undefined> {
    const { monitor } = this.#sandbox.record;
    await this.#sandbox.bundle.prepareCheckpoint(this.#sandbox.record);
    try {
      await this.#sandbox.withdraw();
      await this.#sandbox.container.checkpoint(this.#sandbox.bundle.memory, this.#advanced);
      await waitFor("the sandbox to end after its checkpoint", () => !isAlive(monitor));
      return undefined;
    } catch (error) {
      // runsc ends a sandbox whose checkpoint it has begun, and for a moment still calls it running.
      await sleep(MONITOR_GRACE_MS);
      if (!monitor || (await this.#sandbox.container.status()) !== "running" || !isAlive(monitor))
        return messageOf(error);
      this.#sandbox.returnToService(monitor);
      throw error;
    }
  }

  #lose(error: unknown): void {
    this.#sandbox.lose(
      new SandboxFailure("SandboxLost", `the sandbox was lost in a save: ${messageOf(error)}`),
    );
  }
}
