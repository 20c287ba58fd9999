import { EGRESS_REFUSALS_KEPT_MAX } from "../../model/limits.js";
import type { Refused } from "./refusal.js";

/** Each report is a write to the ledger. */
export const REPORT_INTERVAL_MS = 5000;
/** The server ends a stream that sends a longer one. */
const MESSAGE_CHARACTERS_MAX = 300;

export type ReportRefusals = (refusals: Pick<Refused, "hostname" | "port" | "message">[]) => void;

/** Reports a sandbox's first refusal at once, and gathers those that follow it. */
export class RefusalReports {
  readonly #report: ReportRefusals;
  /** The latest first. */
  #unsent: Parameters<ReportRefusals>[0] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(report: ReportRefusals) {
    this.#report = report;
  }

  add({ hostname, port, message }: Refused): void {
    this.#unsent = [
      { hostname, port, message: message.slice(0, MESSAGE_CHARACTERS_MAX) },
      ...this.#unsent.filter((each) => each.hostname !== hostname || each.port !== port),
    ].slice(0, EGRESS_REFUSALS_KEPT_MAX);
    if (!this.#timer) this.#send();
  }

  #send(): void {
    this.#timer = undefined;
    if (this.#unsent.length === 0) return;
    this.#report(this.#unsent);
    this.#unsent = [];
    this.#timer = setTimeout(() => this.#send(), REPORT_INTERVAL_MS).unref();
  }
}
