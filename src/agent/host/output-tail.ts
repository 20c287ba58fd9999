import { OUTPUT_BYTES_MAX } from "../../model/limits.js";

/** Not `subarray(-count)`, which gives everything for a count of 0. */
export function lastBytes(bytes: Uint8Array, count: number): Uint8Array {
  return bytes.subarray(Math.max(bytes.length - count, 0));
}

/** The end of what a workload has written. */
export class OutputTail {
  #bytes = Buffer.alloc(0);

  append(chunk: Uint8Array): void {
    this.#bytes = Buffer.concat([this.#bytes, chunk.subarray(-OUTPUT_BYTES_MAX)]).subarray(-OUTPUT_BYTES_MAX);
  }

  last(bytesMax: number): Uint8Array {
    return lastBytes(this.#bytes, bytesMax);
  }

  /** Says what happened, and then what the workload last said. */
  explain(event: string): string {
    const output = this.#bytes.toString().trim();
    return output ? `${event}; its output ends: ${output}` : `${event}, with no output`;
  }
}
