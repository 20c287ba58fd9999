import { createReadStream } from "node:fs";
import { decodeText } from "../../model/text.js";
import { FILE_MEBIBYTES_MAX } from "../../model/yaml/limits.js";

const READ_FAILURES: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a directory: name each file with its own -f",
  EACCES: "permission denied",
};

/** Reads a file, or standard input for `-`, as text with `\n` line ends, however an editor saved it. */
export async function readText(file: string, stdin: AsyncIterable<Uint8Array>): Promise<string> {
  return decodeText(await readBytes(file === "-" ? stdin : createReadStream(file)));
}

async function readBytes(stream: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > FILE_MEBIBYTES_MAX * 2 ** 20) {
        throw new Error(`it is larger than ${FILE_MEBIBYTES_MAX} MiB: split it`);
      }
      chunks.push(chunk);
    }
  } catch (error) {
    const plain = READ_FAILURES[(error as NodeJS.ErrnoException).code ?? ""];
    throw plain ? new Error(plain) : error;
  }
  return Buffer.concat(chunks);
}
