import { createHash } from "node:crypto";
import { text } from "node:stream/consumers";
import { z } from "zod";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { SandboxFailure } from "../driver.js";
import { type Folder, MANIFEST_FILE, type Transfer } from "./storage/storage.js";

const DAMAGED = "SnapshotDamaged";

const common = {
  /** Below the part's root, which is "". Each character stands for a byte, since a name need not be UTF-8. */
  path: z.string(),
  mode: z.number(),
  uid: z.number(),
  gid: z.number(),
  mtimeMs: z.number(),
};

const entrySchema = z.discriminatedUnion("type", [
  z.object({ ...common, type: z.literal("directory") }),
  z.object({ ...common, type: z.literal("link"), target: z.string() }),
  z.object({ ...common, type: z.literal("file"), blob: z.int(), sha256: z.string() }),
]);

const digestSchema = z.object({ sha256: z.string(), bytes: z.int() });

const runtimeSchema = z.object({
  sandboxClass: z.string(),
  version: z
    .object({
      schemaVersion: z.string(),
      attributes: z.array(z.object({ key: z.string(), value: z.string() })),
    })
    .optional(),
});

const identity = { uuid: z.string(), fidelity: z.enum(SnapshotFidelity) };

const manifestSchema = z.discriminatedUnion("format", [
  z.object({
    format: z.literal(1),
    ...identity,
    /** Directory trees by name, such as `volumes`. A directory comes before what is in it. */
    parts: z.record(z.string(), z.array(entrySchema)),
  }),
  z.object({
    format: z.literal(2),
    ...identity,
    /** Unlike the file's mtime, this survives an upload or a copy of the store. */
    writeTimeMs: z.int().optional(),
    actorTemplateUid: z.string(),
    sandboxRuntime: runtimeSchema.optional(),
    /** A stream for each directory tree. A part's name is also that of its file, so it is a plain word. */
    parts: z.record(z.string().regex(/^\w+$/), digestSchema),
    /** The names of the shared trees that it needs. */
    trees: z.array(z.string()).optional(),
  }),
]);

export type Entry = z.infer<typeof entrySchema>;
export type StreamDigest = z.infer<typeof digestSchema>;
export type Manifest = z.infer<typeof manifestSchema>;

export function damaged({ location }: Folder, fault: string): SandboxFailure {
  return new SandboxFailure(DAMAGED, `the snapshot in ${location} is damaged: ${fault}`);
}

/** For `catch`. Any other error is thrown again, since a store that cannot be read proves no damage. */
export function ignoreDamage(error: unknown): undefined {
  if (!(error instanceof SandboxFailure && error.reason === DAMAGED)) throw error;
  return undefined;
}

/** The first line is the SHA-256 of the second, which is JSON. */
export function encodeManifest(manifest: Manifest): string {
  // Parsing drops what the schema does not name, such as the `$typeName` of a protobuf message.
  const json = JSON.stringify(manifestSchema.parse(manifest));
  return `${sha256(json)}\n${json}\n`;
}

/** Undefined if there is none. One that records no time gets that of its file. */
export async function readManifest(
  folder: Folder,
  uuid: string,
  transfer: Transfer,
): Promise<(Manifest & { writeTimeMs: number }) | undefined> {
  const file = await folder.read(MANIFEST_FILE, transfer);
  if (!file) return undefined;
  const [digest, json = ""] = (await text(file.content)).split("\n");
  if (digest !== sha256(json)) throw damaged(folder, "its manifest does not match its checksum");
  const { data } = manifestSchema.safeParse(JSON.parse(json));
  if (!data) throw damaged(folder, "its manifest is in a format that this agent does not know");
  if (data.uuid !== uuid) throw damaged(folder, "its manifest is that of another snapshot");
  return { writeTimeMs: file.modifiedMs, ...data };
}

function sha256(json: string): string {
  return createHash("sha256").update(json).digest("hex");
}
