import { readFileSync, statSync } from "node:fs";
import type { Logger } from "pino";
import { decodeText, messageOf } from "../model/text.js";
import { FILE_MEBIBYTES_MAX } from "../model/yaml/limits.js";

/** Polled, since a watch misses the swap of links by which Kubernetes updates a mounted Secret. */
const POLL_INTERVAL_MS = 250;

export type ReadFile = (path: string) => string;

/** A value made from files, and made again when any of them changes. A bad change leaves the last good value. */
export class Reloading<Value> {
  /** Why the files as they now stand are not in force. */
  fault: string | undefined;
  #value: Value;
  /** Each file that the last attempt read, with what it held or why it could not be read. */
  #read = new Map<string, string | Error>();
  #lastSeen = "";
  readonly #listeners: ((value: Value) => void)[] = [];
  readonly #timer: NodeJS.Timeout;

  /** Throws if the first load fails. */
  constructor(
    private readonly what: string,
    private readonly load: (read: ReadFile, previous?: Value) => Value,
    private readonly log: Logger,
  ) {
    this.#value = this.#attempt();
    this.#timer = setInterval(() => this.#poll(), POLL_INTERVAL_MS).unref();
  }

  get value(): Value {
    return this.#value;
  }

  onChange(listener: (value: Value) => void): void {
    this.#listeners.push(listener);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #attempt(previous?: Value): Value {
    this.#read = new Map();
    return this.load((path) => {
      const content = contentOf(path);
      this.#read.set(path, content);
      if (content instanceof Error) throw content;
      return content;
    }, previous);
  }

  #poll(): void {
    const seen = [...this.#read.keys()].map(contentOf).join("\0");
    // A change must hold still for one interval, so that a file that is half written is not taken for whole.
    const settled = seen === this.#lastSeen;
    this.#lastSeen = seen;
    if (!settled || seen === [...this.#read.values()].join("\0")) return;
    try {
      this.#value = this.#attempt(this.#value);
      this.fault = undefined;
    } catch (error) {
      this.fault = messageOf(error);
      this.log.error({ fault: this.fault }, `${this.what} not reloaded; the last good one stays in force`);
      return;
    }
    for (const listener of this.#listeners) listener(this.#value);
    this.log.info(`${this.what} reloaded`);
  }
}

function contentOf(path: string): string | Error {
  try {
    if (statSync(path).size > FILE_MEBIBYTES_MAX * 2 ** 20)
      throw new Error(`it is larger than ${FILE_MEBIBYTES_MAX} MiB`);
    return decodeText(readFileSync(path));
  } catch (error) {
    return new Error(`${path}: cannot be read (${messageOf(error)})`);
  }
}
