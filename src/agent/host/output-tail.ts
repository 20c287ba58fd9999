import { OUTPUT_BYTES_MAX } from "../../model/limits.js";

/** The end of what a workload has written. */
export class OutputTail {
  #bytes = Buffer.alloc(0);

  append(chunk: Buffer): void {
    this.#bytes = Buffer.concat([this.#bytes, chunk.subarray(-OUTPUT_BYTES_MAX)]).subarray(-OUTPUT_BYTES_MAX);
  }

  last(bytesMax: number): Uint8Array {
    return this.#bytes.subarray(Math.max(this.#bytes.length - bytesMax, 0));
  }

  /** Says what happened, and then what the workload last said. */
  explain(event: string): string {
    const output = this.#bytes.toString().trim();
    return output ? `${event}; its output ends: ${output}` : `${event}, with no output`;
  }
}
