/** Enough to see why a workload ended, and little for each of a few thousand sandboxes. */
const OUTPUT_BYTES_MAX = 16 * 1024;

/** The end of what a workload has written. */
export class OutputTail {
  #bytes = Buffer.alloc(0);

  append(chunk: Buffer): void {
    this.#bytes = Buffer.concat([this.#bytes, chunk.subarray(-OUTPUT_BYTES_MAX)]).subarray(-OUTPUT_BYTES_MAX);
  }

  /** Says what happened, and then what the workload last said. */
  explain(event: string): string {
    const output = this.#bytes.toString().trim();
    return output ? `${event}; its output ends: ${output}` : `${event}, with no output`;
  }
}
