import { pathToFileURL } from "node:url";
import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { type FoundSnapshot, FoundSnapshotSchema, type SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { SandboxFailure } from "../driver.js";
import { forEachAtOnce } from "../host/for-each-at-once.js";
import { checkFile, type StoredFile, type Transfer } from "./files.js";
import { numberedFiles } from "./format-1.js";
import { type Manifest, readManifest, writeTimeMsOf } from "./manifest.js";
import { streamFile } from "./streams.js";

/** Reads a whole snapshot, and says what can be restored from it. Undefined if its manifest or volumes are damaged. */
export async function inspectSnapshot(
  directory: string,
  { uuid, generation }: Pick<SnapshotRef, "uuid" | "generation">,
  transfer: Transfer,
): Promise<FoundSnapshot | undefined> {
  const manifest = await readManifest(directory, uuid).catch(ignoreDamage);
  if (!manifest) return undefined;
  const isWhole = (part: string): Promise<true | undefined> =>
    forEachAtOnce(filesOf(manifest, part), (file) => checkFile(directory, file, transfer)).then(
      () => true,
      ignoreDamage,
    );
  if (!(await isWhole("volumes"))) return undefined;
  const fidelity = (await isWhole("memory")) ? manifest.fidelity : SnapshotFidelity.VOLUMES;
  const { actorTemplateUid, sandboxRuntime } = manifest.format === 2 ? manifest : {};
  return create(FoundSnapshotSchema, {
    snapshot: { uuid, generation, fidelity, actorTemplateUid, sandboxRuntime },
    uri: pathToFileURL(directory).href,
    writeTime: timestampFromMs(await writeTimeMsOf(directory, manifest)),
  });
}

/** The files that hold one part of a snapshot, or all of its parts. */
export function filesOf({ format, parts }: Manifest, onlyPart?: string): StoredFile[] {
  const isWanted = ([part]: [string, unknown]): boolean => part === (onlyPart ?? part);
  return format === 1
    ? Object.entries(parts)
        .filter(isWanted)
        .flatMap(([, entries]) => numberedFiles(entries))
    : Object.entries(parts)
        .filter(isWanted)
        .map(([part, digest]) => streamFile(part, digest));
}

/** For `catch`. Any other error is thrown again, since a store that cannot be read proves no damage. */
function ignoreDamage(error: unknown): undefined {
  if (!(error instanceof SandboxFailure)) throw error;
  return undefined;
}
