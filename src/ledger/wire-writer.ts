import type { UnknownField } from "@bufbuild/protobuf";

const KEPT_BYTES = 256 * 1024;
const VARINT_BYTES_MAX = 10;
/** Below this a loop is quicker than a call into Node. */
const SHORT_TEXT_CHARACTERS_MAX = 48;

/** Writes protobuf's primitives into one buffer, which it keeps from message to message. */
export class WireWriter {
  readonly #kept = Buffer.allocUnsafeSlow(KEPT_BYTES);
  #bytes = this.#kept;
  #end = 0;

  /** Starts afresh, also after a message that failed halfway. */
  reset(): void {
    this.#bytes = this.#kept;
    this.#end = 0;
  }

  finish(): Buffer {
    const written = Buffer.allocUnsafe(this.#end);
    this.#bytes.copy(written, 0, 0, this.#end);
    this.reset();
    return written;
  }

  /** For a whole number from 0 to 2 ** 53. */
  varint(value: number): void {
    this.#reserve(VARINT_BYTES_MAX);
    for (; value > 0x7f; value = Math.floor(value / 0x80)) this.#bytes[this.#end++] = (value % 0x80) | 0x80;
    this.#bytes[this.#end++] = value;
  }

  int32(value: number): void {
    if ((value | 0) !== value) throw new Error(`${value} is not an int32`);
    if (value >= 0) this.varint(value);
    else this.int64(BigInt(value));
  }

  int64(value: bigint): void {
    const near = Number(value);
    if (near >= 0 && Number.isSafeInteger(near)) {
      this.varint(near);
      return;
    }
    if (BigInt.asIntN(64, value) !== value) throw new Error(`${value} is not an int64`);
    this.#reserve(VARINT_BYTES_MAX);
    let rest = BigInt.asUintN(64, value);
    for (; rest > 0x7fn; rest >>= 7n) this.#bytes[this.#end++] = Number(rest & 0x7fn) | 0x80;
    this.#bytes[this.#end++] = Number(rest);
  }

  double(value: number): void {
    this.#reserve(8);
    this.#end = this.#bytes.writeDoubleLE(value, this.#end);
  }

  bool(value: boolean): void {
    this.varint(value ? 1 : 0);
  }

  bytes(value: Uint8Array): void {
    this.varint(value.length);
    this.#append(value);
  }

  unknown(fields: readonly UnknownField[]): void {
    for (const { no, wireType, data } of fields) {
      this.varint(8 * no + wireType);
      this.#append(data);
    }
  }

  string(value: string): void {
    const start = this.open();
    this.#reserve(3 * value.length);
    const bytes = this.#bytes;
    let ascii = 0;
    if (value.length <= SHORT_TEXT_CHARACTERS_MAX)
      for (; ascii < value.length && value.charCodeAt(ascii) < 0x80; ascii++)
        bytes[start + ascii] = value.charCodeAt(ascii);
    this.#end += ascii === value.length ? ascii : bytes.write(value, start);
    this.close(start);
  }

  /** Begins something that has its length before it. Give `close` the result. */
  open(): number {
    this.#reserve(1);
    return ++this.#end;
  }

  /** One byte was left for the length. If that takes more, what was written moves up. */
  close(start: number): void {
    const length = this.#end - start;
    const extra = length < 0x80 ? 0 : Math.floor((31 - Math.clz32(length)) / 7);
    if (extra > 0) {
      this.#reserve(extra + VARINT_BYTES_MAX);
      this.#bytes.copyWithin(start + extra, start, this.#end);
    }
    this.#end = start - 1;
    this.varint(length);
    this.#end += length;
  }

  #append(value: Uint8Array): void {
    this.#reserve(value.length);
    this.#bytes.set(value, this.#end);
    this.#end += value.length;
  }

  #reserve(count: number): void {
    if (this.#end + count > this.#bytes.length)
      this.#bytes = Buffer.concat([this.#bytes], 2 * (this.#end + count));
  }
}
