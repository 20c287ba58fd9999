import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const REAPER = fileURLToPath(new URL("./reaper.mjs", import.meta.url));

/** A run's directory, processes and mounts, none of which outlives it. */
export class Scratch {
  readonly directory = mkdtempSync(join(tmpdir(), "berth-faults-"));
  readonly #signals = new Map<number, NodeJS.Signals>();
  readonly #mounts: string[] = [];
  /** In a session of its own, out of reach of a Ctrl-C. */
  readonly #reaper = spawn(process.execPath, [REAPER, this.directory], {
    detached: true,
    stdio: ["pipe", "ignore", "inherit"],
  });

  constructor() {
    // PostgreSQL keeps its files in here too, and may run as another user.
    chmodSync(this.directory, 0o711);
  }

  /** Call what it returns once the process has ended, since its id may then be given to another. */
  adopt(pid: number, signal: NodeJS.Signals) {
    this.#signals.set(pid, signal);
    this.#tell();
    return () => {
      this.#signals.delete(pid);
      this.#tell();
    };
  }

  mounted(path: string) {
    this.#mounts.push(path);
    this.#tell();
  }

  async remove() {
    this.#reaper.stdin.end();
    await once(this.#reaper, "exit");
  }

  #tell() {
    const { stdin } = this.#reaper;
    if (stdin.writable)
      stdin.write(`${JSON.stringify({ signals: [...this.#signals], mounts: this.#mounts })}\n`);
  }
}
