import { Authority } from "./authority.js";
import { Dialer, type Resolve } from "./dialer.js";
import type { EgressOptions } from "./options.js";
import { Traffic } from "./traffic.js";

/** What the outbound networks of one worker's sandboxes share. */
export class WorkerEgress {
  readonly dialer: Dialer;
  readonly traffic = new Traffic();
  #authority: Authority | undefined;

  constructor(options: EgressOptions, resolve?: Resolve) {
    this.dialer = new Dialer(options, resolve);
  }

  /** The server sends the seed before any sandbox. */
  get authority(): Authority {
    if (!this.#authority) throw new Error("the server has sent no seed for the egress authority");
    return this.#authority;
  }

  /** A ledger's seed never changes, and an agent serves one ledger. */
  useSeed(seed: Uint8Array): void {
    if (seed.length > 0) this.#authority ??= new Authority(seed);
  }
}
