import { delay } from "../delay.js";
import type { DiskSpace, SandboxDriver } from "../driver.js";
import type { AgentLog } from "../messages.js";

const MIB = 2 ** 20;
const POLL_MS = 1000;
/** The default is the smaller of these, so that a small disk is not always low. */
const DEFAULT_MIN_FREE = { bytes: 1024 * MIB, share: 0.05 };
/** A low worker needs this many times the minimum to take actors again, so that it does not flap. */
const RECOVERY_FACTOR = 1.25;

export interface LowDiskOptions {
  /**
   * With less free disk than this, the worker takes no new actors. By default 1Gi, or a twentieth of the disk if that
   * is less. It needs a driver that has `diskSpace`.
   */
  readonly minFreeDiskBytes?: number;
}

/** Knows whether the worker has too little free disk for more actors. */
export class LowDisk {
  /** For a Heartbeat. Empty while there is enough. */
  message = "";
  onChange: (() => void) | undefined;
  readonly #driver: SandboxDriver;
  readonly #log: AgentLog;
  readonly #minFreeBytes: number | undefined;
  readonly #close = new AbortController();

  constructor({ driver, minFreeDiskBytes }: LowDiskOptions & { driver: SandboxDriver }, log: AgentLog) {
    this.#driver = driver;
    this.#log = log;
    this.#minFreeBytes = minFreeDiskBytes;
  }

  /** Resolves after the first check, and goes on checking until `close`. */
  async start(): Promise<void> {
    if (!this.#driver.diskSpace) return;
    await this.#check();
    void this.#keepChecking();
  }

  close(): void {
    this.#close.abort();
  }

  async #keepChecking(): Promise<void> {
    const { signal } = this.#close;
    await delay(POLL_MS, signal);
    while (!signal.aborted) {
      await this.#check();
      await delay(POLL_MS, signal);
    }
  }

  /** A disk that cannot be asked stays as it was last seen. */
  async #check(): Promise<void> {
    const space = await this.#driver.diskSpace?.().catch(() => undefined);
    const message = space ? this.#messageFor(space) : this.message;
    if (message === this.message) return;
    this.message = message;
    if (message) this.#log.warn(`the worker is low on disk: ${message}`);
    else this.#log.info("the worker has enough free disk again");
    this.onChange?.();
  }

  #messageFor({ freeBytes, totalBytes }: DiskSpace): string {
    const least = this.#minFreeBytes ?? Math.min(DEFAULT_MIN_FREE.bytes, DEFAULT_MIN_FREE.share * totalBytes);
    const enough = RECOVERY_FACTOR * least;
    if (this.message) return freeBytes < enough ? this.message : "";
    if (freeBytes >= least) return "";
    const [free, needed] = [Math.floor(freeBytes / MIB), Math.ceil(enough / MIB)];
    return `its free disk fell to ${free}Mi, and it takes no new actors until ${needed}Mi is free`;
  }
}
