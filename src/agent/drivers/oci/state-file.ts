// Reads and edits the file in which runsc 20240729 saves its kernel's objects, without compression. gVisor defines the
// format in pkg/state/wire. Every byte of a number, and every string, is a chunk of its own after four bytes of
// length. A file of any other layout makes the reader throw.

import { present } from "../../../model/refs.js";

const MAGIC_BYTES = 8;
const METADATA_LENGTH_BYTES = 8;
const DIGEST_BYTES = 32;
const LENGTH_BYTES = 4;
/** Bits from this one up are dropped. Ids and counts are smaller, and the highest bit of a count is a flag. */
const NUMBER_LIMIT = 2 ** 49;

enum Kind {
  BOOL,
  INT,
  UINT,
  FLOAT32,
  FLOAT64,
  NIL,
  POINTER,
  STRING,
  SLICE,
  ARRAY,
  MAP,
  STRUCT,
  NO_FIELDS,
  FIELDS,
  INTERFACE,
  // The two between are complex numbers, which the kernel does not have.
  TYPE = 17,
}

/** For each way to describe a type: how many numbers follow, and then how many further descriptions. */
const TYPE_DESCRIPTIONS = [
  [1, 0], // id
  [0, 1], // pointer
  [1, 1], // array
  [0, 1], // slice
  [0, 2], // map
  [0, 0], // nil
] as const;

interface StructType {
  readonly name: string;
  readonly fields: readonly string[];
}

/** Only what Berth looks at. */
export interface Value {
  /** Where an unsigned number lies in the file. */
  readonly offset?: number;
  /** The id of the object that a pointer leads to. */
  readonly target?: number;
  readonly type?: StructType;
  /** A struct's fields, if it has several, or a map's keys and values in turn. */
  readonly parts?: readonly Value[];
}

const OTHER: Value = {};

export class StateFile {
  readonly #bytes: Buffer;
  #at: number;
  #types: StructType[] = [];
  readonly #emptyChunks: number[] = [];
  #cleared = false;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    const metadataBytes = Number(bytes.readBigUInt64BE(MAGIC_BYTES));
    this.#at = MAGIC_BYTES + METADATA_LENGTH_BYTES + metadataBytes + DIGEST_BYTES;
  }

  get bytesRead(): number {
    return this.#at;
  }

  /** The objects of the next graph. Each graph has its own ids and types. */
  *nextGraph(): Generator<[id: number, object: Value]> {
    this.#types = [];
    for (let left = this.#number(); left > 0;) {
      if (this.#kind() === Kind.TYPE) {
        const name = this.#text();
        this.#types.push({ name, fields: this.#repeat(this.#number(), () => this.#text()) });
      } else {
        yield [this.#number(), this.#value()];
        left--;
      }
    }
  }

  /** Makes an unsigned number zero, and keeps its length. One that was zero is saved as nil, and has no offset. */
  clear({ offset }: Value): void {
    if (offset === undefined) return;
    let at = offset + LENGTH_BYTES;
    for (; this.#bytes.readUInt8(at) >= 0x80; at += LENGTH_BYTES + 1) this.#bytes[at] = 0x80;
    this.#bytes[at] = 0;
    this.#cleared = true;
  }

  /** The file with its cleared numbers, and without the empty chunks that were read. Undefined if it has neither. */
  edited(): Buffer | undefined {
    if (!this.#cleared && this.#emptyChunks.length === 0) return undefined;
    const starts = [0, ...this.#emptyChunks.map((at) => at + LENGTH_BYTES)];
    return Buffer.concat(starts.map((start, index) => this.#bytes.subarray(start, this.#emptyChunks[index])));
  }

  #value(kind = this.#kind()): Value {
    switch (kind) {
      case Kind.UINT: {
        const offset = this.#at;
        this.#number();
        return { offset };
      }
      case Kind.POINTER:
        return { target: this.#pointer() };
      case Kind.STRUCT:
        return { type: this.#types[this.#number() - 1], parts: this.#value().parts };
      case Kind.FIELDS:
        return { parts: this.#repeat(this.#number(), () => this.#value()) };
      case Kind.MAP: {
        const parts: Value[] = [];
        this.#entries(2, (part) => parts.push(part));
        return { parts };
      }
      case Kind.ARRAY:
        this.#entries(1);
        break;
      case Kind.SLICE:
        this.#repeat(2, () => this.#number());
        this.#pointer();
        break;
      case Kind.INTERFACE:
        this.#skipType();
        this.#value();
        break;
      case Kind.STRING:
        this.#text();
        break;
      default:
        // The remaining kinds have no content.
        if (kind <= Kind.FLOAT64) this.#number();
    }
    return OTHER;
  }

  /** An array's entries have one part, and a map's two. Only the first entry gives their kinds. */
  #entries(width: number, take?: (part: Value) => void): void {
    const kinds: Kind[] = [];
    const count = width * this.#number();
    for (let index = 0; index < count; index++) {
      const part = this.#value((kinds[index % width] ??= this.#kind()));
      take?.(part);
    }
  }

  /** A pointer into the middle of an object also has the path to that place, and the object's type. */
  #pointer(): number {
    const target = this.#number();
    const steps = this.#number();
    for (let step = 0; step < steps; step++) {
      // An even number is an index. An odd one gives the length of a field's name.
      const code = this.#number();
      if (code % 2 === 1) this.#chunk((code + 1) / 2);
    }
    if (steps > 0) this.#skipType();
    return target;
  }

  #skipType(): void {
    const [numbers, types] = present(TYPE_DESCRIPTIONS[this.#number()]);
    this.#repeat(numbers, () => this.#number());
    this.#repeat(types, () => this.#skipType());
  }

  #repeat<Item>(count: number, read: () => Item): Item[] {
    const items: Item[] = [];
    while (items.length < count) items.push(read());
    return items;
  }

  #kind(): Kind {
    const kind = this.#number();
    if (!isKind(kind)) throw new Error(`no value has the kind ${kind}`);
    return kind;
  }

  #number(): number {
    for (let value = 0, scale = 1; ; scale *= 0x80) {
      const byte = this.#bytes.readUInt8(this.#chunk(1));
      if (scale < NUMBER_LIMIT) value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
  }

  #text(): string {
    return this.#bytes.toString("latin1", this.#chunk(this.#number()), this.#at);
  }

  /** Passes a chunk, and says where its content began. */
  #chunk(length: number): number {
    if (this.#bytes.readUInt32BE(this.#at) !== length) throw new Error("the state file has another layout");
    if (length === 0) this.#emptyChunks.push(this.#at);
    this.#at += LENGTH_BYTES + length;
    return this.#at - length;
  }
}

function isKind(kind: number): kind is Kind {
  return kind in Kind;
}
