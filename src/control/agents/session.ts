import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import type { Holding, Leftover, Question } from "../../../gen/berth/store/v1/store_pb.js";
import {
  type AttachResponseSchema,
  type Hello,
  SandboxGoal,
  type Welcome,
} from "../../../gen/berth/v1/agent_pb.js";
import { actorRow } from "../../domain/actors/tables.js";
import type { SessionRef } from "../../domain/agents/attachment.js";
import { ENDED_RUNS } from "../../domain/crashes/tables.js";
import { CHECKPOINTS, LOCAL_SNAPSHOTS } from "../../domain/snapshots/tables.js";
import { TEMPLATES } from "../../domain/templates/tables.js";
import { ASSIGNMENTS } from "../../domain/workers/tables.js";
import type { View } from "../../ledger/memory.js";
import type { RowKey } from "../../ledger/table.js";
import { keyOf, present, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { sameRegistration } from "../../model/worker.js";
import { Outbox } from "./outbox.js";
import { idleReportMs } from "../../domain/lifetimes/idleness.js";
import { withVariables } from "../../model/environment.js";
import { EGRESS } from "../../model/features.js";
import type { SecretKeys } from "../../pki/sealing.js";
import { egressFor } from "../secrets.js";

export type ToAgent = MessageInitShape<typeof AttachResponseSchema>;

/** How many heartbeats pass before a stream counts as silent, or a difference counts as drift. */
const PATIENCE_HEARTBEATS = 3;
/** Far more subjects than a worker has. Only an agent that has stopped reading gets here. */
const OUTBOX_MESSAGES_MAX = 200_000;
const DRIFT_IDS_NAMED_MAX = 3;

/** The server's side of one agent stream: what the agent has been told, and whether it is still there. */
export class AgentSession implements SessionRef {
  readonly id: string = randomUUID();
  readonly outbox = new Outbox<ToAgent>();
  hello: Hello | undefined;
  /** Set while the server is the one that holds up the agent's messages. */
  throttled = false;
  ended = false;
  /** As the last heartbeat said. */
  lowOnDisk = false;
  readonly #sent = new Map<string, { actor?: Ref; goal: SandboxGoal; usesSecrets: boolean }>();
  readonly #timer: NodeJS.Timeout;
  readonly #onEnd: (session: AgentSession, why: Error) => void;
  #welcomed = false;
  #registered: Worker | undefined;
  #silentBeats = 0;
  /** For each sandbox on which the two sides differ, for how many heartbeats in a row. */
  #differences = new Map<string, number>();
  #drift = "";

  constructor(
    readonly heartbeatMs: number,
    private readonly secretKeys: SecretKeys | undefined,
    onEnd: (session: AgentSession, why: Error) => void,
  ) {
    this.#onEnd = onEnd;
    this.#timer = setInterval(() => this.#beat(), heartbeatMs);
  }

  get worker(): string {
    return this.hello?.worker ?? "";
  }

  get store(): string {
    return this.hello?.snapshotStore ?? "";
  }

  /** The actors that a report on this sandbox will need loaded. */
  actorsOf(sandboxId: string): RowKey[] {
    const actor = this.#sent.get(sandboxId)?.actor;
    return actor ? [actorRow(actor)] : [];
  }

  has(features: readonly string[]): boolean {
    return features.every((feature) => this.hello?.features.includes(feature));
  }

  heard(): void {
    this.#silentBeats = 0;
  }

  end(why: Error): void {
    if (this.ended) return;
    this.ended = true;
    clearInterval(this.#timer);
    this.outbox.fail(why);
    this.#onEnd(this, why);
  }

  /** Sends the Welcome and all that the worker should have. */
  open(welcome: Omit<Welcome, "$typeName" | "heartbeatIntervalMs">, view: View): void {
    this.#welcomed = true;
    this.#send("welcome", {
      case: "welcome",
      value: { ...welcome, heartbeatIntervalMs: this.heartbeatMs },
    });
    for (const held of view.inScope(LOCAL_SNAPSHOTS, this.worker)) this.sendLocalSnapshot(held, false);
    for (const table of [ASSIGNMENTS, ENDED_RUNS])
      for (const id of view.names(table, this.worker)) this.sendSandbox(id, view);
    this.#send("synced", { case: "synced", value: {} });
  }

  /** Sends what the ledger now has of a sandbox: its assignment, or its files that are still to be dealt with. */
  sendSandbox(id: string, view: View): void {
    const key = { scope: this.worker, name: id };
    const [assignment, run] = [view.get(ASSIGNMENTS, key), view.get(ENDED_RUNS, key)];
    const subject = assignment?.booking ?? run;
    if (!subject) {
      this.#sent.delete(id);
      this.#sendEnding(id, { case: "sandboxEnded", value: id });
      return;
    }
    const { actor, actorUid } = subject;
    const { goal = SandboxGoal.STOPPED, restore, save, resize, env = [], saveOnlyIfIdle } = assignment ?? {};
    const template =
      goal === SandboxGoal.STOPPED ? undefined : view.get(TEMPLATES, keyOf(present(assignment?.template)));
    const rules = template && (assignment?.egressPolicy?.rules ?? template.egressRules);
    const egress =
      rules?.length && this.has([EGRESS])
        ? egressFor(view, this.secretKeys, present(actor).atespace, rules)
        : undefined;
    this.#sent.set(id, { actor, goal, usesSecrets: Boolean(egress?.secrets.length) });
    this.#send(id, {
      case: "sandbox",
      value: {
        id,
        actor,
        actorUid,
        goal,
        template: template && withVariables(template, env),
        resources: resize ? resize.resources : assignment?.booking?.resources,
        restore,
        save,
        resizeId: resize?.id,
        salvage: run?.salvage,
        idleReportMs: assignment && idleReportMs(assignment),
        saveOnlyIfIdle,
        traceparent: assignment?.traceparent,
        egress,
        checkpoint: goal === SandboxGoal.RUNNING ? view.get(CHECKPOINTS, key)?.snapshot : undefined,
      },
    });
  }

  /** After a secret of the atespace has changed. */
  resendSecrets(atespace: string, view: View): void {
    for (const [id, { actor, usesSecrets }] of this.#sent)
      if (usesSecrets && actor?.atespace === atespace) this.sendSandbox(id, view);
  }

  sendLocalSnapshot({ local }: Holding, ended: boolean): void {
    const { uuid } = present(local?.snapshot);
    if (ended) {
      this.#sendEnding(uuid, { case: "localSnapshotEnded", value: uuid });
      return;
    }
    this.#send(uuid, { case: "localSnapshot", value: present(local) });
    // At Synced an agent removes every local snapshot that it has not been told of. If Synced is still
    // unsent, this message must go first.
    this.outbox.postpone("synced");
  }

  /** Sends the worker if its registration is not the one that was last sent. */
  sendRegistration(worker: Worker): void {
    if (this.#registered && sameRegistration(this.#registered, worker)) return;
    this.#registered = worker;
    this.#send("registered", { case: "registered", value: worker });
  }

  sendDeletion({ sweep }: Leftover): void {
    this.#send(`sweep ${present(sweep).actorUid}`, { case: "sweep", value: present(sweep) });
  }

  sendRequest({ request, search, store, measure, extendedMs }: Question): void {
    // Only its deadline has changed. Sending it again would start a second search.
    if (extendedMs > 0) return;
    if (request) this.#send(request.id, { case: "output", value: request });
    if (search) this.#send(search.id, { case: "search", value: search });
    if (store) this.#send(store.id, { case: "store", value: store });
    if (measure) this.#send(measure.id, { case: "measure", value: measure });
  }

  sendRefusal(subject: string): void {
    const message = "it has ended, so the report changed nothing";
    this.#send(`refused ${subject}`, { case: "refused", value: { subject, message } });
  }

  /** Compares a heartbeat with what was sent. Returns the lasting differences, if they have changed. */
  compare(heldIds: readonly string[]): string | undefined {
    const held = new Set(heldIds);
    const missing = [...this.#sent]
      .filter(([id, { goal }]) => goal === SandboxGoal.RUNNING && !held.has(id))
      .map(([id]) => id);
    const stray = heldIds.filter((id) => !this.#sent.has(id));
    this.#differences = new Map(
      [...missing, ...stray].map((id) => [id, (this.#differences.get(id) ?? 0) + 1]),
    );
    const describe = (ids: string[], what: string): string[] => {
      const lasting = ids.filter((id) => (this.#differences.get(id) ?? 0) >= PATIENCE_HEARTBEATS).sort();
      return lasting.length > 0
        ? [`its agent ${what} (${lasting.length}): ${lasting.slice(0, DRIFT_IDS_NAMED_MAX).join(", ")}`]
        : [];
    };
    const drift = [
      ...describe(missing, "lacks sandboxes that are booked"),
      ...describe(stray, "holds sandboxes that are not booked"),
    ].join("; ");
    if (drift === this.#drift) return undefined;
    return (this.#drift = drift);
  }

  /** An ending lets the agent discard things, so it must not overtake a message that says to keep them. */
  #sendEnding(subject: string, message: ToAgent["message"]): void {
    this.#send(subject, message);
    this.outbox.postpone(subject);
  }

  #send(subject: string, message: ToAgent["message"]): void {
    if (this.ended) return;
    this.outbox.put(subject, { message });
    if (this.outbox.size > OUTBOX_MESSAGES_MAX)
      this.end(new Refusal("SESSION_ENDED", "the agent stopped reading its stream"));
  }

  /** Counts beats and not seconds, so that time in which this process was frozen is not held against the agent. */
  #beat(): void {
    if (!this.throttled && ++this.#silentBeats > PATIENCE_HEARTBEATS) {
      this.end(new Refusal("SESSION_ENDED", "the agent stopped sending heartbeats"));
    } else if (this.#welcomed) {
      this.#send("heartbeat", { case: "heartbeat", value: {} });
    }
  }
}
