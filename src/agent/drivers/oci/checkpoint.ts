import { SnapshotFidelity } from "../../../../gen/ateapi/common_pb.js";
import type { SnapshotRef } from "../../../../gen/berth/v1/agent_pb.js";
import { messageOf } from "../../../model/text.js";
import { SandboxFailure, type SavedSnapshot } from "../../driver.js";
import type { Transfer } from "../../snapshots/storage/storage.js";
import type { Content } from "../../snapshots/store.js";
import { archiveTree } from "../../snapshots/streams.js";
import type { Bundle, SandboxRecord } from "./bundle.js";
import type { Container } from "./container.js";
import { fidelityOfFiles, type SaveHost, treesOf, unsupported } from "./save.js";

/** What a checkpoint needs of its sandbox. */
export interface Checkpointable {
  readonly record: SandboxRecord;
  readonly bundle: Bundle;
  readonly container: Container;
  /** Has new connections wait until `work` has ended. */
  holdingConnections<Result>(work: () => Promise<Result>): Promise<Result>;
  /** Breaks the open connections, and ends every process that gVisor could not restore. */
  disconnect(): Promise<void>;
  reconnect(): void;
  lose(failure: SandboxFailure): void;
}

type Captured = Content & Pick<SavedSnapshot, "loss">;

/** Writes a snapshot of a sandbox that runs on. It is frozen only while its state is copied to this worker's disk. */
export async function takeCheckpoint(
  snapshot: SnapshotRef,
  host: SaveHost,
  sandbox: Checkpointable,
  transfer: Transfer,
): Promise<SavedSnapshot> {
  const { runtime, snapshots } = host;
  const withMemory = runtime.liveCheckpoints && snapshot.fidelity === SnapshotFidelity.MEMORY;
  try {
    const captured = await sandbox.holdingConnections(() =>
      withMemory
        ? captureMemory(snapshot, sandbox, transfer)
        : whileFrozen(sandbox, () => copyFiles(snapshot, sandbox, transfer)),
    );
    const saved = await snapshots.save(sandbox.record.actorUid, snapshot, captured, transfer);
    return { ...saved, loss: captured.loss ?? unsupported(runtime, snapshot) };
  } finally {
    await sandbox.bundle.removeCheckpoint();
  }
}

/** runsc leaves a paused sandbox paused, so the files that are copied next are those of the memory's instant. */
async function captureMemory(
  snapshot: SnapshotRef,
  sandbox: Checkpointable,
  transfer: Transfer,
): Promise<Captured> {
  const { bundle, container, record } = sandbox;
  await bundle.prepareCheckpoint(record);
  try {
    await sandbox.disconnect();
    return await whileFrozen(sandbox, async () => {
      const fault = await container
        .checkpoint(bundle.memory, transfer.advanced, { leaveRunning: true })
        .then(() => undefined, messageOf);
      const files = await copyFiles(snapshot, sandbox, transfer);
      if (fault !== undefined) return { ...files, loss: { reason: "CheckpointFailed", message: fault } };
      return {
        fidelity: SnapshotFidelity.MEMORY,
        parts: { ...files.parts, memory: bundle.memory },
        trees: treesOf(record),
      };
    });
  } finally {
    sandbox.reconnect();
  }
}

async function copyFiles(
  snapshot: SnapshotRef,
  { bundle, record }: Checkpointable,
  transfer: Transfer,
): Promise<Captured> {
  const volumes = await archiveTree(bundle.volumes, bundle.volumesArchive, transfer);
  return { fidelity: fidelityOfFiles(record, snapshot), parts: { volumes } };
}

async function whileFrozen(sandbox: Checkpointable, work: () => Promise<Captured>): Promise<Captured> {
  const { container } = sandbox;
  try {
    await container.pause();
    return await work();
  } finally {
    await container.resume().catch(async (error: unknown) => {
      if ((await container.status()) !== "running")
        sandbox.lose(
          new SandboxFailure("SandboxLost", `the sandbox was lost in a checkpoint: ${messageOf(error)}`),
        );
    });
  }
}
