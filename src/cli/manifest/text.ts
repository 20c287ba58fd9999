import { createReadStream } from "node:fs";

/** Room for tens of thousands of objects. The parser needs many times a file's size in memory. */
const MANIFEST_MEBIBYTES_MAX = 16;

const READ_FAILURES: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a directory: name each file with its own -f",
  EACCES: "permission denied",
};

/** Reads a file, or standard input for `-`, as text with `\n` line ends, however an editor saved it. */
export async function readText(file: string, stdin: AsyncIterable<Uint8Array>): Promise<string> {
  const bytes = await readBytes(file === "-" ? stdin : createReadStream(file));
  let text: string;
  try {
    text = new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch {
    throw new Error("it is not UTF-8 or UTF-16 text: save it as UTF-8");
  }
  if (text.includes("\0")) throw new Error("it is not UTF-8 or UTF-16 text: save it as UTF-8");
  // Files joined with `cat` bring their byte order marks along.
  return text.replace(/\r\n?/g, "\n").replace(/^\uFEFF/gm, "");
}

async function readBytes(stream: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > MANIFEST_MEBIBYTES_MAX * 2 ** 20) {
        throw new Error(`it is larger than ${MANIFEST_MEBIBYTES_MAX} MiB: split it`);
      }
      chunks.push(chunk);
    }
  } catch (error) {
    const plain = READ_FAILURES[(error as NodeJS.ErrnoException).code ?? ""];
    throw plain ? new Error(plain) : error;
  }
  return Buffer.concat(chunks);
}

/** By the byte order mark or, as YAML prescribes, by the zero byte in a first character that is ASCII. */
function encodingOf([first, second]: Buffer): string {
  if ((first === 0xfe && second === 0xff) || first === 0) return "utf-16be";
  if ((first === 0xff && second === 0xfe) || second === 0) return "utf-16le";
  return "utf-8";
}
