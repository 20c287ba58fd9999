import type { Duplex } from "node:stream";
import type { Egress } from "../../../gen/berth/v1/agent_pb.js";
import type { Outbound } from "../driver.js";
import { type ConnectionHost, OutboundConnection } from "./connection.js";
import { answerQuery } from "./dns.js";
import { Policy } from "./policy.js";
import { Refused } from "./refusal.js";
import { RefusalReports, type ReportRefusals } from "./refusal-reports.js";
import type { WorkerEgress } from "./worker-egress.js";

/** Each takes a descriptor and some buffers. Package managers open up to a hundred. */
export const OUTBOUND_CONNECTIONS_MAX = 256;

/** Judges and carries the outbound traffic of one sandbox. */
export class SandboxEgress implements Outbound {
  readonly #worker: WorkerEgress;
  readonly #reports: RefusalReports;
  readonly #host: ConnectionHost;
  readonly #connections = new Set<OutboundConnection>();
  #policy = new Policy();

  constructor(worker: WorkerEgress, report: ReportRefusals) {
    this.#worker = worker;
    this.#reports = new RefusalReports(report);
    this.#host = {
      policy: () => this.#policy,
      authority: () => worker.authority,
      record: (refusal) => this.#record(refusal),
      async dial(destination, signal) {
        const socket = await worker.dialer.dial(destination, signal);
        worker.traffic.addConnection(socket);
        return socket;
      },
    };
  }

  get hasRules(): boolean {
    return this.#policy.allowsAny;
  }

  /** Closes the connections that the new rules do not allow. */
  setPolicy(egress: Egress | undefined): void {
    this.#policy = new Policy(egress);
    for (const connection of this.#connections) connection.recheck();
  }

  authority(): Promise<string> {
    return this.#worker.authority.certificate();
  }

  answer(query: Buffer, addressOf: (hostname: string) => string): Buffer | undefined {
    return answerQuery(query, (hostname) => {
      if (this.#policy.resolves(hostname)) return addressOf(hostname);
      this.#record(new Refused({ hostname, port: 0 }, "no rule allows it"));
      return undefined;
    });
  }

  carry(stream: Duplex, hostname: string, port: number): void {
    stream.on("error", () => undefined);
    if (this.#connections.size >= OUTBOUND_CONNECTIONS_MAX) {
      this.#record(new Refused({ hostname, port }, `the actor has ${OUTBOUND_CONNECTIONS_MAX} connections`));
      stream.destroy();
      return;
    }
    const connection = new OutboundConnection(stream, { hostname, port }, this.#host);
    this.#connections.add(connection);
    void connection.run().then(() => this.#connections.delete(connection));
  }

  failed(message: string): void {
    this.#record(new Refused({ hostname: "*", port: 0 }, message));
  }

  #record(refusal: Refused): void {
    this.#worker.traffic.addRefusal();
    this.#reports.add(refusal);
  }
}
