import type { ChildProcess } from "node:child_process";
import { startPerl } from "../perl.js";
import { LAUNCHER_SCRIPT } from "./launcher-script.js";

const SYS_SETSID = process.arch === "x64" ? 112 : 157;
/** Starting a process blocks the guest, so a quick command is given this long to end and be answered first. */
const SPARE_DELAY_MS = 50;
/** A sandbox that has had no command for this long is probably waiting in a pool, with time to spare. */
const FIRST_SPARE_DELAY_MS = 1000;

/**
 * Under gVisor, starting the launcher takes several times as long as a short command does. So after each command
 * with pipes, the next one's launcher is started ahead of time.
 */
export class Launchers {
  #spare: ChildProcess | undefined;
  #preparing = false;

  constructor() {
    setTimeout(() => this.prepareSpare(), FIRST_SPARE_DELAY_MS).unref();
  }

  /** A launcher that is waiting for its settings. */
  async take({ forTerminal }: { forTerminal: boolean }): Promise<ChildProcess> {
    if (forTerminal) return startLauncher("pipe");
    const spare = this.#spare;
    this.#spare = undefined;
    // The workload may have killed it.
    return spare?.exitCode === null && spare.signalCode === null ? spare : startLauncher("ignore");
  }

  prepareSpare(): void {
    if (this.#spare || this.#preparing) return;
    this.#preparing = true;
    setTimeout(() => {
      void startLauncher("ignore")
        // The next command starts its own, and reports the failure if it is still there.
        .catch(() => undefined)
        .then((spare) => {
          this.#spare = spare;
          this.#preparing = false;
        });
    }, SPARE_DELAY_MS);
  }
}

function startLauncher(relay: "pipe" | "ignore"): Promise<ChildProcess> {
  return startPerl(LAUNCHER_SCRIPT, [String(SYS_SETSID)], [relay, relay, "ignore", "pipe"]);
}
