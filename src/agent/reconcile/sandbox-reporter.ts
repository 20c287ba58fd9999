import { type Sandbox, SandboxPhase } from "../../../gen/berth/v1/agent_pb.js";
import { IN_USE } from "../../model/actor.js";
import type { AgentLog, Send } from "../messages.js";
import { nameOf, type Report } from "./sandbox-reports.js";

interface ReporterHost {
  readonly log: AgentLog;
  readonly send: Send;
}

/** Sends one sandbox's reports to the server, and logs them. */
export class SandboxReporter {
  readonly #id: string;
  readonly #host: ReporterHost;
  #last: Report | undefined;
  #lastLine = "";

  constructor(id: string, host: ReporterHost) {
    this.#id = id;
    this.#host = host;
  }

  /** Does nothing if this very object was the last report. */
  report(sandbox: Sandbox, report: Report): void {
    if (report === this.#last) return;
    this.#last = report;
    this.repeatLast();
    this.#log(sandbox, report);
  }

  repeatLast(): void {
    if (this.#last) this.#host.send(this.#id, { case: "sandbox", value: { ...this.#last, id: this.#id } });
  }

  /** Has the next report sent, even if it is the same as the last. */
  forgetLast(): void {
    this.#last = undefined;
  }

  #log(sandbox: Sandbox, report: Report): void {
    const { phase = SandboxPhase.UNSPECIFIED, reason, workerFault } = report;
    // Log only the reason of a workload's failure. The message quotes its output, which may hold secrets.
    const message = phase === SandboxPhase.FAILED && !workerFault ? reason : report.message;
    const line = `${nameOf(sandbox)} is ${SandboxPhase[phase]}${message ? `: ${message}` : ""}`;
    if (phase === SandboxPhase.FAILED || (phase === SandboxPhase.SAVE_FAILED && reason !== IN_USE))
      this.#host.log.warn(line);
    else if (phase !== SandboxPhase.WORKING && line !== this.#lastLine) this.#host.log.info(line);
    this.#lastLine = line;
  }
}
