import { setTimeout as sleep } from "node:timers/promises";
import { SnapshotFidelity } from "../../../../gen/ateapi/common_pb.js";
import type { SnapshotRef } from "../../../../gen/berth/v1/agent_pb.js";
import { messageOf } from "../../../model/text.js";
import { SandboxFailure, type SavedSnapshot } from "../../driver.js";
import { removeTree } from "../../host/files.js";
import { waitFor } from "../../host/run-tool.js";
import type { Transfer } from "../../snapshots/storage/storage.js";
import type { Content, SnapshotStore } from "../../snapshots/store.js";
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
export interface Saveable {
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

/** Writes a sandbox's last snapshot. If it rejects, the sandbox runs on, or has been told that it is lost. */
export async function saveSandbox(
  snapshot: SnapshotRef,
  { runtime, snapshots }: SaveHost,
  sandbox: Saveable,
  transfer: Transfer,
): Promise<SavedSnapshot> {
  const { record, bundle } = sandbox;
  // An earlier agent process may have ended between writing it and stopping the sandbox.
  const written = await snapshots.find(record.actorUid, snapshot, transfer.signal);
  if (written) return written;
  const store = (content: Content, signal: AbortSignal): Promise<SavedSnapshot> =>
    snapshots.save(record.actorUid, snapshot, content, { signal, advanced: transfer.advanced });
  const files = { fidelity: fidelityOfFiles(record, snapshot), parts: { volumes: bundle.volumes } };

  if (!runtime.checkpoints || snapshot.fidelity !== SnapshotFidelity.MEMORY) {
    const saved = await saveFrozen(sandbox, () => store(files, transfer.signal));
    return saved.fidelity >= snapshot.fidelity ? saved : { ...saved, loss: unsupported(runtime, snapshot) };
  }

  const fault = await checkpointAndEnd(sandbox, transfer.advanced);
  // The caller's signal is ignored from here on, since the workload now exists only in its files.
  const timeout = AbortSignal.timeout(CHECKPOINT_TIMEOUT_MS);
  if (fault !== undefined) {
    const saved = await saveAfterFailedCheckpoint(sandbox, () => store(files, timeout));
    return { ...saved, loss: { reason: "CheckpointFailed", message: fault } };
  }
  try {
    const parts = { ...files.parts, memory: bundle.memory };
    return await store({ fidelity: SnapshotFidelity.MEMORY, parts, trees: treesOf(record) }, timeout);
  } catch (error) {
    await sandbox.restart().catch(() => lose(sandbox, error));
    throw error;
  }
}

/** The workload is frozen, not killed, so that it can go on if the save fails. */
async function saveFrozen(sandbox: Saveable, save: () => Promise<SavedSnapshot>): Promise<SavedSnapshot> {
  const { container } = sandbox;
  try {
    await container.pause();
    return await save();
  } catch (error) {
    await container.resume().catch(() => undefined);
    if ((await container.status()) !== "running") lose(sandbox, error);
    throw error;
  }
}

/** The memory has gone with the sandbox, but the volumes are as a crash would leave them. */
async function saveAfterFailedCheckpoint(
  sandbox: Saveable,
  save: () => Promise<SavedSnapshot>,
): Promise<SavedSnapshot> {
  try {
    await waitFor("the sandbox's processes to end", () => sandbox.cgroup.kill());
    await removeTree(sandbox.bundle.memory);
    return await save();
  } catch (error) {
    lose(sandbox, error);
    throw error;
  }
}

/** If the checkpoint fails and ends the sandbox, it gives the cause. If it rejects, the sandbox runs on. */
async function checkpointAndEnd(
  sandbox: Saveable,
  advanced: Transfer["advanced"],
): Promise<string | undefined> {
  const { record, bundle, container } = sandbox;
  const { monitor } = record;
  await bundle.prepareCheckpoint(record);
  try {
    await sandbox.withdraw();
    await container.checkpoint(bundle.memory, advanced);
    await waitFor("the sandbox to end after its checkpoint", () => !isAlive(monitor));
    return undefined;
  } catch (error) {
    // runsc ends a sandbox whose checkpoint it has begun, and for a moment still calls it running.
    await sleep(MONITOR_GRACE_MS);
    if (!monitor || (await container.status()) !== "running" || !isAlive(monitor)) return messageOf(error);
    sandbox.returnToService(monitor);
    throw error;
  }
}

function lose(sandbox: Saveable, error: unknown): void {
  sandbox.lose(new SandboxFailure("SandboxLost", `the sandbox was lost in a save: ${messageOf(error)}`));
}
