import { createHash } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { SandboxFailure } from "../driver.js";
import { ignoring, writeSynced } from "../host/files.js";

const MANIFEST_FILE = "manifest";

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
  }),
]);

export type Entry = z.infer<typeof entrySchema>;
export type StreamDigest = z.infer<typeof digestSchema>;
export type Manifest = z.infer<typeof manifestSchema>;

export function damaged(directory: string, fault: string): SandboxFailure {
  return new SandboxFailure("SnapshotDamaged", `the snapshot in ${directory} is damaged: ${fault}`);
}

/** The first line is the SHA-256 of the second, which is JSON. */
export function writeManifest(directory: string, manifest: Manifest): Promise<void> {
  // Parsing drops what the schema does not name, such as the `$typeName` of a protobuf message.
  const json = JSON.stringify(manifestSchema.parse(manifest));
  return writeSynced(join(directory, MANIFEST_FILE), `${sha256(json)}\n${json}\n`);
}

/** Undefined if there is none. */
export async function readManifest(directory: string, uuid: string): Promise<Manifest | undefined> {
  const text = await readFile(join(directory, MANIFEST_FILE), "utf8").catch(ignoring("ENOENT", "ENOTDIR"));
  if (text === undefined) return undefined;
  const [digest, json = ""] = text.split("\n");
  if (digest !== sha256(json)) throw damaged(directory, "its manifest does not match its checksum");
  const { data } = manifestSchema.safeParse(JSON.parse(json));
  if (!data) throw damaged(directory, "its manifest is in a format that this agent does not know");
  if (data.uuid !== uuid) throw damaged(directory, "its manifest is that of another snapshot");
  return data;
}

export async function writeTimeMsOf(directory: string, manifest: Manifest): Promise<number> {
  const recorded = manifest.format === 2 ? manifest.writeTimeMs : undefined;
  return recorded ?? Math.floor((await stat(join(directory, MANIFEST_FILE))).mtimeMs);
}

function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}
