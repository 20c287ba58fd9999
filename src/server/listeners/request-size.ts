import { LIMITS } from "../config.js";

/** What one request holds so far. Each method throws once the request is past a limit. */
export class RequestSize {
  #values = 0;
  #messages = 0;

  /** Counts a field or a list item. */
  value(depth: number): void {
    if (++this.#values > LIMITS.requestValues) throw over(`${LIMITS.requestValues} fields and list items`);
    if (depth > LIMITS.requestDepth) throw over(`${LIMITS.requestDepth} levels of nesting`);
  }

  /** Counts inner messages or map entries, which cost far more to build than other values. */
  messages(count: number): void {
    this.#messages += count;
    if (this.#messages > LIMITS.requestMessages)
      throw over(`${LIMITS.requestMessages} messages and map entries`);
  }
}

function over(limit: string): Error {
  return new Error(`it has over ${limit}, which is the limit`);
}
