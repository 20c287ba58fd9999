import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { type FoundSnapshot, FoundSnapshotSchema, type SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { forEachAtOnce } from "../host/for-each-at-once.js";
import { checkFile, type StoredFile } from "./files.js";
import { numberedFiles } from "./format-1.js";
import { ignoreDamage, type Manifest, readManifest } from "./manifest.js";
import type { Folder, Transfer } from "./storage/storage.js";
import { streamFile } from "./streams.js";

/** Reads a whole snapshot, and says what can be restored from it. Undefined if its manifest or volumes are damaged. */
export async function inspectSnapshot(
  folder: Folder,
  { uuid, generation }: Pick<SnapshotRef, "uuid" | "generation">,
  transfer: Transfer,
): Promise<FoundSnapshot | undefined> {
  const manifest = await readManifest(folder, uuid, transfer).catch(ignoreDamage);
  if (!manifest) return undefined;
  const isWhole = (part: string): Promise<true | undefined> =>
    forEachAtOnce(filesOf(manifest, part), (file) => checkFile(folder, file, transfer)).then(
      () => true,
      ignoreDamage,
    );
  if (!(await isWhole("volumes"))) return undefined;
  const fidelity = (await isWhole("memory")) ? manifest.fidelity : SnapshotFidelity.VOLUMES;
  const { actorTemplateUid, sandboxRuntime } = manifest.format === 2 ? manifest : {};
  return create(FoundSnapshotSchema, {
    snapshot: { uuid, generation, fidelity, actorTemplateUid, sandboxRuntime },
    uri: folder.uri,
    writeTime: timestampFromMs(manifest.writeTimeMs),
  });
}

/** The files that hold one part of a snapshot. */
export function filesOf({ parts }: Manifest, part: string): StoredFile[] {
  const content = parts[part] ?? [];
  return Array.isArray(content) ? numberedFiles(content) : [streamFile(part, content)];
}
