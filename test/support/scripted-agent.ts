import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { onTestFinished, vi } from "vitest";
import {
  type AttachRequestSchema,
  type AttachResponse,
  createBerthClient,
  type CheckpointReportSchema,
  type HelloSchema,
  type LocalSnapshot,
  type Sandbox,
  SandboxGoal,
  SandboxPhase,
  type SandboxReportSchema,
  type Welcome,
} from "../../src/index.js";

type Report = MessageInitShape<typeof SandboxReportSchema>;
type Goal = "RUNNING" | "SAVED" | "STOPPED";

/** For each goal: no answer, or the fields in which the answer differs from a prompt success. */
export type Script = Partial<Record<Goal, "hold" | Report | ((sandbox: Sandbox) => "hold" | Report)>> & {
  upload?: "hold" | { error: string };
  resize?: "hold" | { error: string };
  sweep?: "hold";
  checkpoint?: "hold" | MessageInitShape<typeof CheckpointReportSchema>;
  /** The whole snapshots that a search finds, each with its `writeTime` if that matters. */
  search?: "hold" | (() => { writeTime?: object }[]);
};

export interface AgentOptions {
  store?: string;
  features?: string[];
  accessAddress?: string;
  script?: Script;
  /** Attaches again whenever the stream breaks, until `drop`. */
  reconnect?: boolean;
}

const POLL = { timeout: 20_000, interval: 5 };

/** One agent process on the real stream, which runs nothing. It shares no code with the agent library. */
export class ScriptedAgent {
  script: Script;
  /** Every message but the heartbeats, over all of its streams. */
  readonly received: AttachResponse["message"][] = [];
  /** What the server has named and not ended. Hellos and heartbeats list these, so a test may tamper. */
  readonly sandboxes = new Map<string, Sandbox>();
  readonly localSnapshots = new Map<string, LocalSnapshot>();
  /** The durable snapshots that it has been asked to write and not to remove, by uuid. */
  readonly stored = new Map<string, { actorUid: string; generation: number; uuid: string }>();
  readonly processId = randomUUID();
  welcome?: Welcome;
  /** Rejects with what ended the latest stream. */
  ended!: Promise<void>;
  heartbeatsSeen = 0;
  /** Stops its heartbeats, and leaves the stream open. */
  silent = false;
  #stall?: Promise<void>;
  #attempt = 0n;
  #requests?: PassThrough;
  #hangUp?: () => void;
  #retry?: NodeJS.Timeout;

  constructor(
    readonly server: string,
    readonly worker: string,
    readonly options: AgentOptions = {},
  ) {
    this.script = { ...options.script };
    onTestFinished(() => this.drop());
  }

  /** Opens a stream in place of any that it has. Resolves at Synced, or rejects with the refusal. */
  attach(hello: MessageInitShape<typeof HelloSchema> = {}) {
    const synced = this.open();
    this.send({
      case: "hello",
      value: {
        worker: this.worker,
        workerUid: this.welcome?.workerUid,
        incarnation: this.welcome?.incarnation,
        processId: this.processId,
        attempt: ++this.#attempt,
        snapshotStore: this.options.store ?? "shared",
        sandboxIds: [...this.sandboxes.keys()],
        features: this.options.features,
        accessAddress: this.options.accessAddress,
        ...hello,
      },
    });
    return synced;
  }

  /** As `attach`, but the first message is the caller's to send. */
  open() {
    this.drop();
    const client = createBerthClient({ server: this.server });
    const abort = new AbortController();
    const requests = (this.#requests = new PassThrough({ objectMode: true }).on("error", () => {}));
    this.#hangUp = () => abort.abort();
    return new Promise<void>((resolve, reject) => {
      this.ended = this.#listen(client.agent.attach(requests, { signal: abort.signal }), resolve);
      this.ended.catch((error) => {
        requests.destroy();
        client.close();
        reject(error);
        if (this.options.reconnect && !abort.signal.aborted)
          this.#retry = setTimeout(() => this.attach().catch(() => {}), 50);
      });
    });
  }

  /** Closes the stream, and keeps its sandboxes. */
  drop() {
    clearTimeout(this.#retry);
    this.#hangUp?.();
  }

  /** Stops reading its streams, until the function that it returns is called. */
  stall() {
    let readOn!: () => void;
    this.#stall = new Promise((resolve) => (readOn = resolve));
    return readOn;
  }

  send(message: MessageInitShape<typeof AttachRequestSchema>["message"]) {
    this.#requests?.write({ message });
  }

  /** Reports that a sandbox has reached its goal, unless `changes` say otherwise. */
  answer(sandbox: Sandbox, changes: Report = {}) {
    this.send({ case: "sandbox", value: { id: sandbox.id, ...successOf(sandbox), ...changes } });
  }

  /** Reports that the resize which a sandbox asks for is done, or why it is not. */
  answerResize({ id, resizeId }: Sandbox, error = "") {
    this.send({ case: "resize", value: { sandboxId: id, resizeId, error } });
  }

  /** Reports how long this actor's sandbox has had no connection. */
  async reportIdle(actor: string, idleMs: number) {
    this.send({ case: "idle", value: { sandboxId: (await this.sandboxOf(actor)).id, idleMs } });
    await this.caughtUp();
  }

  /** Leaves every sandbox, upload and resize unanswered from now on. */
  hold() {
    this.script = { RUNNING: "hold", SAVED: "hold", STOPPED: "hold", upload: "hold", resize: "hold" };
  }

  /** Forgets the script, and answers all that is open with success. */
  release() {
    this.script = {};
    this.#answerAll();
  }

  /** Waits until it has been given a sandbox of this actor with this goal. */
  sandboxOf(actor: string, goal: Goal = "RUNNING") {
    const matches = (each: Sandbox) => each.actor?.name === actor && each.goal === SandboxGoal[goal];
    return vi.waitUntil(() => [...this.sandboxes.values()].findLast(matches), POLL);
  }

  /** Waits until it has been asked to resize this actor's sandbox. */
  resizeOf(actor: string) {
    const matches = (each: Sandbox) => each.actor?.name === actor && each.resizeId !== "";
    return vi.waitUntil(() => [...this.sandboxes.values()].findLast(matches), POLL);
  }

  /** The values of the messages of one kind that it has been sent. */
  sent(kind: AttachResponse["message"]["case"]) {
    return this.received.filter((message) => message.case === kind).map(({ value }) => value);
  }

  /** Waits until its reports so far are committed, and it has been sent all that was committed before. */
  async caughtUp() {
    const id = `marker.${randomUUID()}`;
    this.send({ case: "sandbox", value: { id, phase: SandboxPhase.STOPPED } });
    const find = () =>
      this.received.findIndex((each) => each.case === "refused" && each.value.subject === id);
    await vi.waitUntil(() => find() >= 0, POLL);
    this.received.splice(find(), 1);
  }

  async #listen(responses: AsyncIterable<AttachResponse>, onSynced: () => void) {
    let heartbeats: NodeJS.Timeout | undefined;
    let synced = false;
    try {
      for await (const { message } of responses) {
        await this.#stall;
        this.#record(message);
        if (message.case === "welcome") {
          heartbeats = setInterval(() => this.#beat(), message.value.heartbeatIntervalMs);
        } else if (message.case === "synced") {
          synced = true;
          this.#answerAll();
          onSynced();
        } else if (synced) {
          this.#react(message);
        }
      }
      throw new Error("the stream ended with no error");
    } finally {
      clearInterval(heartbeats);
    }
  }

  #record(message: AttachResponse["message"]) {
    const { case: kind, value } = message;
    if (kind === "heartbeat") this.heartbeatsSeen++;
    else this.received.push(message);

    const written = kind === "sandbox" && (value.checkpoint ?? value.save);
    if (written && !written.local)
      this.stored.set(written.uuid, {
        actorUid: value.actorUid,
        generation: written.generation,
        uuid: written.uuid,
      });

    if (kind === "sandbox") this.sandboxes.set(value.id, value);
    else if (kind === "sandboxEnded") this.sandboxes.delete(value);
    else if (kind === "localSnapshot") this.localSnapshots.set(value.snapshot!.uuid, value);
    else if (kind === "localSnapshotEnded") this.localSnapshots.delete(value);
    else if (kind === "welcome") {
      this.welcome = value;
      this.sandboxes.clear();
      this.localSnapshots.clear();
    }
  }

  #react({ case: kind, value }: AttachResponse["message"]) {
    if (kind === "sandbox") {
      const step = this.script[SandboxGoal[value.goal] as Goal];
      const changes = typeof step === "function" ? step(value) : step;
      if (changes !== "hold") this.answer(value, changes);
      if (value.checkpoint && this.script.checkpoint !== "hold") {
        const { uuid, fidelity } = value.checkpoint;
        const report = { sandboxId: value.id, snapshotUuid: uuid, fidelity, snapshotUri: `test://${uuid}` };
        this.send({ case: "checkpoint", value: { ...report, ...this.script.checkpoint } });
      }
      if (value.resizeId && this.script.resize !== "hold")
        this.answerResize(value, this.script.resize?.error);
    } else if (kind === "localSnapshot" && value.uploadId && this.script.upload !== "hold") {
      const { uuid } = value.snapshot!;
      const report = { snapshotUuid: uuid, uploadId: value.uploadId, snapshotUri: `test://${uuid}` };
      this.send({ case: "upload", value: { ...report, ...this.script.upload } });
    } else if (kind === "search" && this.script.search !== "hold") {
      const snapshots = this.script
        .search?.()
        .map(({ writeTime, ...snapshot }) => ({ snapshot, writeTime, uri: "test://found" }));
      this.send({ case: "search", value: { id: value.id, snapshots } });
    } else if (kind === "measure") {
      const use = { cpuCores: 0.25, memoryBytes: 2 ** 26, diskBytes: 2 ** 20 };
      const sandboxes = Object.fromEntries(value.sandboxIds.map((id) => [id, use]));
      this.send({ case: "measure", value: { id: value.id, sandboxes } });
    } else if (kind === "store") {
      for (const { uuid } of value.remove) this.stored.delete(uuid);
      this.send({ case: "store", value: { id: value.id, snapshots: [...this.stored.values()] } });
    } else if (kind === "sweep" && this.script.sweep !== "hold") {
      for (const { actorUid, generation, uuid } of this.stored.values())
        if (
          actorUid === value.actorUid &&
          generation < value.keepFromGeneration &&
          !value.keepUuids.includes(uuid)
        )
          this.stored.delete(uuid);
      this.send({ case: "swept", value });
    }
  }

  #answerAll() {
    for (const value of this.sandboxes.values()) this.#react({ case: "sandbox", value });
    for (const value of this.localSnapshots.values()) this.#react({ case: "localSnapshot", value });
  }

  #beat() {
    if (!this.silent) this.send({ case: "heartbeat", value: { sandboxIds: [...this.sandboxes.keys()] } });
  }
}

function successOf({ goal, save }: Sandbox): Report {
  if (goal === SandboxGoal.RUNNING) return { phase: SandboxPhase.READY, address: "127.0.0.1:8080" };
  if (!save) return { phase: SandboxPhase.STOPPED };
  const snapshotUri = save.local ? "" : `test://${save.uuid}`;
  return { phase: SandboxPhase.SAVED, snapshotUuid: save.uuid, fidelity: save.fidelity, snapshotUri };
}
