import { type ByteReader, collect } from "./byte-reader.js";
import { invalid } from "./errors.js";

// How Connect frames the messages of a stream: a byte of flags, four of length, and then the message.

const PREFIX_BYTES = 5;
/** The flag of the last envelope, which holds the stream's error if it has one. */
export const END_OF_STREAM = 2;

export function envelope(flags: number, json: string): Buffer {
  const length = Buffer.byteLength(json);
  const bytes = Buffer.allocUnsafe(PREFIX_BYTES + length);
  bytes.writeUInt8(flags);
  bytes.writeUInt32BE(length, 1);
  bytes.write(json, PREFIX_BYTES);
  return bytes;
}

export async function readEnvelope(
  reader: ByteReader,
  bytesMax: number,
): Promise<{ flags: number; json: Buffer }> {
  const prefix = await collect(reader.take(PREFIX_BYTES), PREFIX_BYTES);
  const length = prefix.readUInt32BE(1);
  if (length > bytesMax) throw invalid(`a message is over the limit of ${bytesMax} bytes`);
  return { flags: prefix.readUInt8(), json: await collect(reader.take(length), length) };
}
