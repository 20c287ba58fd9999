import { createHash } from "node:crypto";

/** What happened in a run, and what was wrong with it. */
export class Journal {
  readonly lines: string[] = [];
  readonly violations: string[] = [];
  /** Each kind of thing that has happened, so that a test can tell that a run was not idle. */
  readonly seen = new Set<string>();
  readonly #digest = createHash("sha256");

  note(kind: string, detail = "") {
    this.seen.add(kind);
    const line = `${(performance.now() / 1000).toFixed(3)} ${kind} ${detail}`;
    this.lines.push(line);
    this.#digest.update(line);
  }

  /** Makes bytes part of the run's fingerprint. */
  absorb(bytes: Uint8Array) {
    this.#digest.update(bytes);
  }

  violation(message: string) {
    this.note("VIOLATION", message);
    this.violations.push(message);
  }

  require(holds: boolean, otherwise: string) {
    if (!holds) this.violation(otherwise);
  }

  bug(where: string, error: unknown) {
    this.violation(`${where} threw ${error instanceof Error ? error.stack : String(error)}`);
  }

  fingerprint() {
    return this.#digest.copy().digest("hex");
  }
}
