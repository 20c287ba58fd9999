import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import { type Sandbox, SandboxGoal, type SnapshotRef } from "../../gen/berth/v1/agent_pb.js";
import {
  type RunningSandbox,
  type SandboxDriver as Driver,
  SandboxFailure,
  type Snapshots,
  type Task,
} from "../../src/agent/driver.js";
import { ASSIGNMENTS } from "../../src/domain/workers/tables.js";
import { never, odds, oneOf, pass, unlessAborted, upTo } from "./chance.js";
import { cpusOf } from "./fit.js";
import type { Machine } from "./machine.js";
import { FAULT_MS_MAX } from "./settings.js";
import type { World } from "./world.js";

const WORK_MS_MAX = 150;
const MISHAPS = ["failed", "failed", "hung", "was slow"];
/** Few resizes and saves reach a driver, and a rollback needs one that hangs, so they go wrong more often. */
const RESIZE_TROUBLE = { factor: 5, mishaps: ["failed", "failed", "hung", "hung", "was slow"] };
const SAVE_TROUBLE = { ...RESIZE_TROUBLE, factor: 2 };

/** Snapshots by uuid. A `late` one was outdated before its agent, which had not heard, began to write it. */
export type Files = Map<string, { actorUid: string; generation: number; whole: boolean; late: boolean }>;

/** A workload on a machine. It can outlive the agent process that started it. */
export class Workload {
  state: "running" | "saved" | "exited" = "running";
  onExit: (failure: SandboxFailure) => void = () => undefined;
  /** What the driver has applied. */
  cpus: number;
  lastResizeFailed = false;

  constructor(readonly sandbox: Sandbox) {
    this.cpus = cpusOf(sandbox.resources);
  }

  exit() {
    if (this.state !== "running") return;
    this.state = "exited";
    this.onExit(new SandboxFailure("Exited", "the workload ended"));
  }
}

/** The driver of one agent process. Any of its calls can fail, hang or take very long. */
export class SandboxDriver implements Driver {
  readonly runtime: Driver["runtime"];
  readonly features: string[];
  readonly snapshots: Snapshots;
  /** Once the process has died, what it was in the middle of stays half done. */
  dead = false;
  readonly #durable: Files;

  constructor(
    private readonly world: World,
    private readonly machine: Machine,
  ) {
    const { sandboxClass, runtimeVersion, store, older } = machine.plan;
    const { disk } = machine;
    const durable = (this.#durable = world.snapshotStore(store));
    this.runtime = { sandboxClass, version: { schemaVersion: runtimeVersion } };
    this.features = older ? [] : ["snapshot-streams", "shared-snapshots", "checkpoint"];
    this.snapshots = {
      store,
      find: async (_actorUid, snapshot) => (this.#holds(snapshot) ? this.#describe(snapshot) : undefined),
      listLocal: async () => [...disk.keys()],
      removeLocal: async (uuid) => {
        await this.#work("removal");
        disk.delete(uuid);
      },
      upload: async (actorUid, snapshot, signal) => {
        const copy = { ...snapshot, local: false };
        if (!this.#holds(copy)) {
          if (!this.#holds(snapshot)) throw new Error("the local snapshot is missing");
          await this.#write("upload", actorUid, copy, signal);
        }
        return this.#describe(copy).uri;
      },
      sweep: async (actorUid, keepFromGeneration, keepUuids = []) => {
        await this.#work("sweep");
        for (const [uuid, file] of durable) {
          if (file.actorUid !== actorUid || file.generation >= keepFromGeneration) continue;
          if (!older && keepUuids.includes(uuid)) world.journal.seen.add("sweep spared a shared snapshot");
          else durable.delete(uuid);
        }
      },
    };
  }

  async diskSpace() {
    const totalBytes = 2 ** 40;
    return { totalBytes, freeBytes: performance.now() < this.machine.fullUntilMs ? 0 : totalBytes };
  }

  async recover() {
    const { workloads } = this.machine;
    for (const [id, { state }] of workloads) if (state !== "running") workloads.delete(id);
    return new Map([...workloads].map(([id, workload]) => [id, this.#handle(workload)]));
  }

  async start(sandbox: Sandbox, { signal, progress }: Task) {
    this.#checkNeverRan(sandbox);
    if (odds(0.3)) progress("ProbePending", "the workload has not answered yet");
    await this.#work("start", signal);
    if (performance.now() < this.machine.brokenUntilMs)
      throw new SandboxFailure("HostBroken", "nothing starts here", { workerFault: true });
    if (sandbox.restore && !this.#holds(sandbox.restore))
      throw new SandboxFailure("SnapshotMissing", "there is nothing to restore");
    if (this.machine.workloads.has(sandbox.id))
      this.world.journal.violation(`sandbox ${sandbox.id} was started twice`);
    const workload = new Workload(sandbox);
    this.machine.workloads.set(sandbox.id, workload);
    this.world.checkBookings();
    return this.#handle(workload);
  }

  /** Starting it again would hide the loss of its state. A replaced agent may act on old news, and is let off. */
  #checkNeverRan({ id, actorUid }: Sandbox) {
    const { history, machines, journal } = this.world;
    const status = history.actors.get(actorUid)?.status;
    const alone = machines.filter(({ plan }) => plan === this.machine.plan).length === 1;
    if (alone && status?.state === ActorState.RUNNING && status.workerAssignment?.sandboxId === id)
      journal.violation(`sandbox ${id} was started afresh while the ledger showed it RUNNING`);
  }

  #handle(workload: Workload): RunningSandbox {
    const { id, actorUid } = workload.sandbox;
    return {
      address: "127.0.0.1:1",
      ended: new Promise((resolve) => (workload.onExit = resolve)),
      resize: async (resources, { signal }) => {
        const cpus = cpusOf(resources);
        workload.lastResizeFailed = true;
        if (cpus !== workload.cpus) await this.#work("resize", signal, RESIZE_TROUBLE);
        workload.lastResizeFailed = false;
        workload.cpus = cpus;
        this.world.journal.note("driver resized", `${id} ${cpus}`);
        this.world.checkBookings();
      },
      save: async (snapshot, { signal }) => {
        await this.#write("save", actorUid, snapshot, signal);
        if (workload.state === "exited") throw new Error("the workload ended during the save");
        workload.state = "saved";
        return this.#describe(snapshot);
      },
      checkpoint: async (snapshot, { signal }) => {
        await this.#write("checkpoint", actorUid, snapshot, signal);
        return this.#describe(snapshot);
      },
      stop: async () => {
        const booked = this.world.history.fleet.get(ASSIGNMENTS, {
          scope: this.machine.plan.name,
          name: id,
        });
        if (workload.state === "running" && booked && booked.goal !== SandboxGoal.STOPPED)
          this.world.journal.violation(`an agent stopped sandbox ${id}, which the ledger still wants`);
        await this.#work("stop");
        this.machine.workloads.delete(id);
      },
    };
  }

  async #write(what: string, actorUid: string, snapshot: SnapshotRef, signal: AbortSignal) {
    if (this.dead) await never();
    const files = this.#filesOf(snapshot);
    const { generation } = snapshot;
    const file = {
      actorUid,
      generation,
      whole: false,
      late: this.world.history.isOutdated(actorUid, generation),
    };
    files.set(snapshot.uuid, file);
    try {
      await this.#work(what, signal, SAVE_TROUBLE);
      // A sweep may have taken the partial file.
      if (files.get(snapshot.uuid) !== file) throw new Error("the snapshot vanished while it was written");
      file.whole = true;
    } finally {
      if (!file.whole && files.get(snapshot.uuid) === file) files.delete(snapshot.uuid);
    }
  }

  /** Only a call that can be called off may hang for good. A slow one is deaf to that. */
  async #work(what: string, signal?: AbortSignal, { factor, mishaps } = { factor: 1, mishaps: MISHAPS }) {
    const mishap = odds(this.world.mishapRate * factor) ? oneOf(mishaps) : undefined;
    if (mishap) this.world.journal.note(`${what} ${mishap}`, this.machine.plan.name);
    if (mishap === "hung" && signal) await unlessAborted(signal, never()).catch(() => undefined);
    await pass(upTo(mishap === "was slow" ? FAULT_MS_MAX : WORK_MS_MAX));
    if (this.dead) await never();
    if (mishap === "was slow") return;
    signal?.throwIfAborted();
    if (mishap) throw new SandboxFailure("Mishap", `the ${what} ${mishap}`, { workerFault: odds(0.5) });
  }

  #filesOf({ local }: SnapshotRef) {
    return local ? this.machine.disk : this.#durable;
  }

  #holds(snapshot: SnapshotRef) {
    return this.#filesOf(snapshot).get(snapshot.uuid)?.whole ?? false;
  }

  #describe({ uuid, local }: SnapshotRef) {
    const fidelity = odds(0.5) ? SnapshotFidelity.MEMORY : SnapshotFidelity.VOLUMES;
    return { fidelity, uri: local ? "" : `${this.snapshots.store}/${uuid}` };
  }
}
