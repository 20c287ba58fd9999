import type { Code } from "@connectrpc/connect";
import type { Logger } from "pino";
import type { ApiObserver, RegistrationOutcome } from "../../api/context.js";
import { codeName, codeOf } from "../../api/status.js";
import type { ControlObserver } from "../../control/control-plane.js";
import type { ClaimOutcome, Operation } from "../../control/lifecycle/operate.js";
import type { LedgerEvent, Placement } from "../../domain/ledger.js";
import { UNKNOWN_CLASS } from "../../model/sandbox-class.js";
import { Metrics } from "./metrics.js";
import type { EgressCounts } from "../../../gen/berth/v1/agent_pb.js";

const REGISTRATION_OUTCOMES: RegistrationOutcome[] = [
  "first",
  "changed",
  "unchanged",
  "class_mismatch",
  "not_found",
  "error",
];

const WARNINGS = new Set<LedgerEvent["kind"]>([
  "actor crashed",
  "operation failed",
  "salvage failed",
  "checkpoint failed",
  "worker lost",
  "worker benched",
  "worker drifted",
  "worker low on disk",
]);

/** Turns what the writer and the handlers observe into log lines and metrics. */
export class Telemetry implements ControlObserver, ApiObserver {
  readonly metrics = new Metrics();
  readonly #log: Logger;

  constructor(log: Logger) {
    this.#log = log;
    // An alert on an increase misses the first one unless the series was there before.
    for (const outcome of REGISTRATION_OUTCOMES) this.metrics.registrations.inc({ outcome }, 0);
  }

  called(method: string, start: number, code: Code | undefined): void {
    const labels = {
      rpc_method: method,
      rpc_response_status_code: code === undefined ? "OK" : codeName(code),
    };
    this.metrics.calls.observe(labels, (performance.now() - start) / 1000);
  }

  bug(where: string, error: unknown): void {
    this.#log.error({ where, err: error }, "Berth met a bug");
  }

  readFailed(error: unknown): void {
    this.#log.error({ err: error }, "a read of the store failed");
  }

  committed(commands: number, seconds: number): void {
    this.metrics.commits.observe(seconds);
    this.metrics.batches.observe(commands);
  }

  placed({ sandboxClass, found, seconds }: Placement, committed: boolean): void {
    const outcome = found ? "assigned" : "no_capacity";
    const labels = { ate_scheduler_outcome: committed ? outcome : "error", ate_sandbox_class: sandboxClass };
    this.metrics.expectClass(sandboxClass);
    this.metrics.placements.observe(labels, seconds);
  }

  happened({ kind, sandboxClass = UNKNOWN_CLASS, worker, actor, detail }: LedgerEvent): void {
    const labels = { ate_sandbox_class: sandboxClass };
    this.metrics.expectClass(sandboxClass);
    if (kind === "actor crashed") this.metrics.crashes.inc(labels);
    if (kind === "state lost") this.metrics.losses.inc({ ate_sandbox_class: sandboxClass, reason: detail });
    if (kind === "actor salvaged") this.metrics.salvages.inc({ ...labels, outcome: "saved" });
    if (kind === "salvage failed") this.metrics.salvages.inc({ ...labels, outcome: "failed" });
    if ((kind === "actor crashed" || kind === "operation failed") && detail === "DeadlineExceeded")
      this.metrics.expiries.inc(labels);
    this.#log[WARNINGS.has(kind) ? "warn" : "info"](
      { actor, worker, sandbox_class: sandboxClass, detail },
      kind,
    );
  }

  egress({ connections, refusals, bytesSent, bytesReceived }: EgressCounts): void {
    const { egressConnections, egressRefusals, egressBytes } = this.metrics;
    egressConnections.inc(connections);
    egressRefusals.inc(refusals);
    egressBytes.inc({ direction: "sent" }, bytesSent);
    egressBytes.inc({ direction: "received" }, bytesReceived);
  }

  storeTrouble(error: unknown): void {
    if (error === undefined) this.#log.info("the store is working again");
    else this.#log.error({ err: error }, "the store is failing");
  }

  registered(outcome: RegistrationOutcome): void {
    this.metrics.registrations.inc({ outcome });
  }

  claimed(outcome: ClaimOutcome): void {
    this.metrics.claims.inc({ outcome });
  }

  classMismatch(worker: string, fixed: string, reported: string): void {
    this.#log.warn(
      { worker, sandbox_class: fixed, reported_class: reported },
      "registration of another class refused",
    );
  }

  operated(operation: Operation, sandboxClass: string | undefined, seconds: number, error: unknown): void {
    const labels = {
      ate_actor_operation_name: operation,
      ate_sandbox_class: sandboxClass ?? UNKNOWN_CLASS,
      error_type: error === undefined ? "" : codeName(codeOf(error)),
    };
    this.metrics.expectClass(labels.ate_sandbox_class);
    this.metrics.operations.observe(labels, seconds);
  }
}
