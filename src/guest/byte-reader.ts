import { invalid } from "./errors.js";

/** Cuts a stream of bytes by length or by delimiter. It holds little more than one chunk at a time. */
export class ByteReader {
  readonly #source: AsyncIterator<Uint8Array>;
  #held: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Uint8Array>) {
    this.#source = source[Symbol.asyncIterator]();
  }

  async atEnd(): Promise<boolean> {
    while (this.#held.length === 0) if (!(await this.#fill())) return true;
    return false;
  }

  /** The next `count` bytes. */
  async *take(count: number): AsyncGenerator<Buffer> {
    for (let left = count; left > 0;) {
      if (await this.atEnd()) throw cutShort();
      const piece = this.#cut(left);
      left -= piece.length;
      yield piece;
    }
  }

  /** The bytes before the next `delimiter`, which is then skipped. */
  async *until(delimiter: string): AsyncGenerator<Buffer> {
    for (;;) {
      const at = this.#held.indexOf(delimiter, 0, "latin1");
      if (at >= 0) {
        yield this.#cut(at + delimiter.length).subarray(0, at);
        return;
      }
      // The last few bytes may be the start of the delimiter.
      if (this.#held.length > delimiter.length) yield this.#cut(this.#held.length - delimiter.length);
      if (!(await this.#fill())) throw cutShort();
    }
  }

  #cut(count: number): Buffer {
    const piece = this.#held.subarray(0, count);
    this.#held = this.#held.subarray(count);
    return piece;
  }

  async #fill(): Promise<boolean> {
    const next = await this.#source.next();
    if (next.done) return false;
    const { buffer, byteOffset, byteLength } = next.value;
    const chunk = Buffer.from(buffer, byteOffset, byteLength);
    this.#held = this.#held.length === 0 ? chunk : Buffer.concat([this.#held, chunk]);
    return true;
  }
}

/** Joins the chunks, or throws as soon as they pass `bytesMax`. */
export async function collect(chunks: AsyncIterable<Uint8Array>, bytesMax: number): Promise<Buffer> {
  const kept: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > bytesMax) throw invalid(`the data is over the limit of ${bytesMax} bytes`);
    kept.push(chunk);
  }
  return Buffer.concat(kept);
}

function cutShort(): Error {
  return invalid("the data was cut short");
}
