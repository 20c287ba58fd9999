import { createHash } from "node:crypto";
import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { type BackupFrame, BackupFrameSchema } from "../../../gen/berth/store/v1/backup_pb.js";

// A backup is the magic line and then frames. A frame is its length in four big-endian bytes, a BackupFrame,
// and the SHA-256 of every byte before that digest, so damage is found before the frame is used.

const MAGIC = Buffer.from("Berth backup\n");
const LENGTH_BYTES = 4;
const DIGEST_BYTES = 32;
/** Twice what a page of rows can take. A damaged length must not be believed. */
const FRAME_BYTES_MAX = 16 * 1024 * 1024;

type Content = BackupFrame["content"];
export type ContentInit = MessageInitShape<typeof BackupFrameSchema>["content"];

/** Makes the function that turns each frame of one backup, in order, into its bytes. */
export function frameEncoder(): (content: ContentInit) => Buffer {
  const hash = createHash("sha256");
  let lead = MAGIC;
  return (content) => {
    const body = toBinary(BackupFrameSchema, create(BackupFrameSchema, { content }));
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(body.length);
    const digest = hash.update(lead).update(length).update(body).copy().digest();
    hash.update(digest);
    const bytes = Buffer.concat([lead, length, body, digest]);
    lead = Buffer.alloc(0);
    return bytes;
  };
}

/** Yields the frames through the trailer, each once it is known to be whole. */
export async function* decodeFrames(source: AsyncIterable<Uint8Array>): AsyncGenerator<Content, void> {
  const input = new ByteReader(source);
  const hash = createHash("sha256");
  async function next(count: number): Promise<Buffer> {
    const bytes = await input.read(count);
    if (bytes.length < count) throw new Error(`the backup is cut short after ${input.position} bytes`);
    hash.update(bytes);
    return bytes;
  }

  if (!MAGIC.equals(await input.read(MAGIC.length))) throw new Error("the input is not a Berth backup");
  hash.update(MAGIC);
  for (;;) {
    const damaged = new Error(`the backup is damaged in the part that begins at byte ${input.position}`);
    const length = (await next(LENGTH_BYTES)).readUInt32BE();
    if (length > FRAME_BYTES_MAX) throw damaged;
    const body = await next(length);
    if (
      !hash
        .copy()
        .digest()
        .equals(await next(DIGEST_BYTES))
    )
      throw damaged;
    const { content } = fromBinary(BackupFrameSchema, body);
    const last = content.case === "trailer";
    if (last && (await input.read(1)).length > 0) throw new Error("the backup is followed by other data");
    yield content;
    if (last) return;
  }
}

class ByteReader {
  position = 0;
  readonly #chunks: AsyncIterator<Uint8Array>;
  #rest: Uint8Array = new Uint8Array();

  constructor(source: AsyncIterable<Uint8Array>) {
    this.#chunks = source[Symbol.asyncIterator]();
  }

  /** Returns fewer bytes only at the end of the input. */
  async read(count: number): Promise<Buffer> {
    const parts = [this.#rest];
    for (let held = this.#rest.length; held < count;) {
      const chunk = await this.#chunks.next();
      if (chunk.done) break;
      parts.push(chunk.value);
      held += chunk.value.length;
    }
    const all = Buffer.concat(parts);
    this.#rest = all.subarray(count);
    this.position += Math.min(count, all.length);
    return all.subarray(0, count);
  }
}
