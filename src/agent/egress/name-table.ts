import { createHash } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { LRUCache } from "lru-cache";

/** The upper half of loopback, which programs have no habit of using. */
export const NAME_NETWORK = { address: "127.128.0.0", mask: "255.128.0.0" };
export const NAMES_MAX = 4096;

/**
 * Gives each name that a sandbox looks up a loopback address of its own. Programs remember addresses, so the table
 * is also kept in a file, with a line for each name.
 */
export class NameTable {
  readonly #file: string;
  readonly #nameAt = new Map<string, string>();
  readonly #addressOf = new LRUCache<string, string>({
    maxSize: NAMES_MAX,
    sizeCalculation: () => 1,
    dispose: (address) => this.#nameAt.delete(address),
  });
  #lines = 0;

  constructor(file: string) {
    this.#file = file;
    const text = existsSync(file) ? readFileSync(file, "utf8") : "";
    for (const [, address = "", name = ""] of text.matchAll(/^(\S+) (\S+)\n/gm)) this.#add(address, name);
  }

  addressOf(name: string): string {
    const known = this.#addressOf.get(name);
    if (known) return known;
    let address = hashedAddress(name);
    for (let attempt = 1; this.#nameAt.has(address); attempt++) address = hashedAddress(`${name} ${attempt}`);
    this.#add(address, name);
    try {
      if (this.#lines < 2 * NAMES_MAX) appendFileSync(this.#file, `${address} ${name}\n`);
      else this.#lines = this.writeTo(this.#file);
    } catch {
      // On a full disk the name still works. Only the next agent process would need it to be looked up again.
    }
    return address;
  }

  nameAt(address: string): string | undefined {
    const name = this.#nameAt.get(address);
    // Using a name keeps it in the table.
    if (name) this.#addressOf.get(name);
    return name;
  }

  /** Gives the number of lines. */
  writeTo(file: string): number {
    const lines = [...this.#addressOf.entries()].reverse().map(([name, address]) => `${address} ${name}\n`);
    writeFileSync(file, lines.join(""));
    return lines.length;
  }

  #add(address: string, name: string): void {
    this.#addressOf.delete(this.#nameAt.get(address) ?? name);
    this.#addressOf.set(name, address);
    this.#nameAt.set(address, name);
    this.#lines++;
  }
}

/** From a hash, so that a name which has dropped out of the table gets its address back. It is never a broadcast address. */
function hashedAddress(text: string): string {
  const [second = 0, third = 0, fourth = 0] = createHash("sha256").update(text).digest();
  return `127.${128 | second}.${third}.${1 + (fourth % 254)}`;
}
