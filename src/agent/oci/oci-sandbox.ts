import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Resources, SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { Container as ContainerSpec, Volume } from "../../../gen/ateapi/template_pb.js";
import type { SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { type RunningSandbox, SandboxFailure, type SavedSnapshot, type Task } from "../driver.js";
import { PRIVATE_DIRECTORY, removeTree } from "../host/files.js";
import { probeFailure } from "../host/probe.js";
import type { SnapshotStore } from "../host/snapshot-store.js";
import { type AgentLog, messageOf } from "../messages.js";
import type { Turns } from "../host/turns.js";
import { Bundle, type SandboxRecord } from "./bundle.js";
import { Cgroup } from "./cgroup.js";
import { CHECKPOINT_TIMEOUT_MS, Container, isAlive, killMonitor, type Monitor } from "./container.js";
import { waitFor } from "./host-tool.js";
import type { Image } from "./image-cache.js";
import { OutputLog } from "./output-log.js";
import { Relay } from "./relay.js";
import type { OciRuntime } from "./runtimes.js";

/** Time for a monitor to notice that its sandbox has ended, and to reap what the host's init is slow to. */
const MONITOR_GRACE_MS = 2000;

/** What the sandboxes of one driver share. */
export interface Worker {
  readonly runtime: OciRuntime;
  readonly snapshots: SnapshotStore;
  readonly tools: string;
  readonly relayHost: string;
  readonly saves: Turns;
  readonly log?: AgentLog;
  readonly onStopped: (id: string) => void;
}

export interface Launch {
  readonly container: ContainerSpec;
  readonly volumes: readonly Volume[];
  readonly resources?: Resources;
  readonly restore?: SnapshotRef;
  /** Gets the container's image or, for a checkpoint, the one that it was taken of. */
  readonly image: (digest: string | undefined, task: Task) => Promise<Image>;
}

/** One run of an actor under an OCI runtime. */
export class OciSandbox implements RunningSandbox {
  address = "";
  readonly ended: Promise<SandboxFailure>;
  readonly log: OutputLog;
  readonly #worker: Worker;
  readonly #bundle: Bundle;
  readonly #container: Container;
  readonly #cgroup: Cgroup;
  /** Aborts with the failure that `ended` gives. */
  readonly #end = new AbortController();
  #record: SandboxRecord;
  #relay: Relay | undefined;
  #releaseImage: Image["release"] | undefined;
  /** The reason for an end of the workload, which is different while its memory is being restored. */
  #endReason = "Exited";
  /** The call under way, which must not have its files removed from under it. */
  #work: Promise<unknown> = Promise.resolve();
  #stopping: Promise<void> | undefined;

  constructor(directory: string, record: SandboxRecord, worker: Worker) {
    this.#worker = worker;
    this.#record = record;
    this.#bundle = new Bundle(directory);
    this.#container = new Container(worker.runtime, directory);
    this.#cgroup = new Cgroup(record.cgroup);
    this.log = new OutputLog(directory);
    this.ended = once(this.#end.signal, "abort").then(() => this.#end.signal.reason as SandboxFailure);
  }

  /** If it rejects, `stop` must follow. */
  async start(launch: Launch, task: Task): Promise<void> {
    const signal = AbortSignal.any([task.signal, this.#end.signal]);
    try {
      await (this.#work = this.#start(launch, { ...task, signal }));
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    }
  }

  /** Takes over from an earlier agent process. A sandbox that ended meanwhile is adopted to say why. */
  async adopt(releaseImage: Image["release"] | undefined): Promise<void> {
    const { monitor, ports } = this.#record;
    this.#releaseImage = releaseImage;
    this.log.follow();
    if (!monitor || !isAlive(monitor)) return this.#ends("ended while its agent was away", false);
    // That agent was killed in the middle of a save.
    if ((await this.#container.status()) === "paused") await this.#container.resume();
    if (ports) await this.#listen(ports.inner, ports.host);
    this.#goOn(monitor);
  }

  async save(snapshot: SnapshotRef, { signal }: Task): Promise<SavedSnapshot> {
    this.#end.signal.throwIfAborted();
    const { runtime, snapshots, saves } = this.#worker;
    const save = async (): Promise<SavedSnapshot> => {
      // An earlier agent process may have ended between writing it and stopping the sandbox.
      const written = await snapshots.find(this.#record.actorUid, snapshot);
      if (written) return written;
      const withMemory = runtime.checkpoints && snapshot.fidelity === SnapshotFidelity.MEMORY;
      return withMemory ? this.#saveMemory(snapshot) : this.#saveVolumes(snapshot, signal);
    };
    return (this.#work = saves.take(save, signal));
  }

  resize(resources: Resources): Promise<void> {
    return (this.#work = this.#cgroup.limit(resources));
  }

  stop(): Promise<void> {
    return (this.#stopping ??= this.#remove().catch((error: unknown) => {
      this.#stopping = undefined;
      throw error;
    }));
  }

  /** Lets go of the sandbox, which runs on for the next agent process. */
  async leave(): Promise<void> {
    await this.#work.catch(() => undefined);
    await this.#stopping?.catch(() => undefined);
    this.#container.unwatch();
    await this.#relay?.close();
    this.log.close();
  }

  async #start(launch: Launch, task: Task): Promise<void> {
    const { container, resources, restore } = launch;
    const warm = restore?.fidelity === SnapshotFidelity.MEMORY;
    await this.#prepare(launch, warm, task).catch((error: unknown) => {
      if (error instanceof SandboxFailure) throw error;
      const message = `the worker cannot prepare a sandbox: ${messageOf(error)}`;
      throw new SandboxFailure("HostFailed", message, { workerFault: true });
    });
    await this.#cgroup.limit(resources);
    const probe = container.wakeupProbe;
    if (probe?.httpGet) await this.#listen(probe.httpGet.port);
    await this.#run(warm, task.signal);
    const target = { host: this.#worker.relayHost, port: this.#record.ports?.host };
    const fault = probe && (await probeFailure(probe, target, task));
    if (fault) throw await this.#failure("ProbeFailed", fault, false);
    this.#note({ adoptable: true });
  }

  async #prepare(launch: Launch, warm: boolean, task: Task): Promise<void> {
    const { directory, volumes, memory } = this.#bundle;
    const { actorUid, cgroup } = this.#record;
    const { snapshots, tools } = this.#worker;
    await mkdir(directory, PRIVATE_DIRECTORY);
    this.#note({});
    if (launch.restore) {
      task.progress("Restoring", `restoring snapshot ${launch.restore.uuid}`);
      await snapshots.restore(
        actorUid,
        launch.restore,
        warm ? { volumes, memory } : { volumes },
        task.signal,
      );
    }
    const image = await launch.image(warm ? await this.#bundle.imageOfCheckpoint() : undefined, task);
    this.#releaseImage = () => image.release();
    this.#note({ digest: image.digest });
    task.progress("Starting", `starting the sandbox under ${this.#worker.runtime.program}`);
    const steps = [
      this.#bundle.assemble({ ...launch, image }, { tools, cgroup: cgroup.path }),
      this.#cgroup.create(),
      this.log.create(),
    ];
    // All must have ended before any clean-up begins.
    await Promise.allSettled(steps);
    await Promise.all(steps);
  }

  async #listen(inner: number, hostPort?: number): Promise<void> {
    this.#relay = new Relay(this.#container, this.#bundle.sockets, inner, {
      adopted: this.#record.adoptable,
    });
    const { address, port } = await this.#relay.listen(this.#worker.relayHost, hostPort);
    this.address = address;
    this.#note({ ports: { inner, host: port } });
  }

  async #run(warm: boolean, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#endReason = warm ? "RestoreFailed" : "Exited";
    const files = { output: this.log.pipe, checkpoint: warm ? this.#bundle.memory : undefined };
    const monitor = await this.#container
      .launch(files, (how, clean) => void this.#ends(how, clean))
      .catch((error: unknown) => {
        throw new SandboxFailure("HostFailed", messageOf(error), { workerFault: true });
      });
    this.#note({ monitor });
    await this.#container.started(signal);
    this.#endReason = "Exited";
    this.#relay?.admit();
    // A relay that cannot start mostly means that the workload has ended, which the probe's wait will show.
    await Promise.all([this.#relay?.ready(signal).catch(() => undefined), removeTree(this.#bundle.memory)]);
  }

  /** Frozen and not ended, so that the workload can go on if the save fails. */
  async #saveVolumes(snapshot: SnapshotRef, signal: AbortSignal): Promise<SavedSnapshot> {
    try {
      await this.#container.pause();
      return await this.#storeVolumes(snapshot, signal);
    } catch (error) {
      await this.#container.resume().catch(() => undefined);
      if ((await this.#container.status()) !== "running") this.#lose(error);
      throw error;
    }
  }

  /** Not to be interrupted: from the checkpoint on, the workload exists only in its files. */
  async #saveMemory(snapshot: SnapshotRef): Promise<SavedSnapshot> {
    const { volumes, memory } = this.#bundle;
    const whole = await this.#checkpoint();
    const limit = AbortSignal.timeout(CHECKPOINT_TIMEOUT_MS);
    if (!whole) return this.#salvageVolumes(snapshot, limit);
    try {
      const content = { fidelity: SnapshotFidelity.MEMORY, parts: { volumes, memory } };
      return await this.#worker.snapshots.save(this.#record.actorUid, snapshot, content, limit);
    } catch (error) {
      await this.#run(true, this.#end.signal)
        .then(() => this.#note({ adoptable: true }))
        .catch(() => this.#lose(error));
      throw error;
    }
  }

  /** The memory has gone with the sandbox, but the volumes are as a crash would leave them. */
  async #salvageVolumes(snapshot: SnapshotRef, signal: AbortSignal): Promise<SavedSnapshot> {
    try {
      await waitFor("the sandbox's processes to end", () => this.#cgroup.kill());
      await removeTree(this.#bundle.memory);
      return await this.#storeVolumes(snapshot, signal);
    } catch (error) {
      this.#lose(error);
      throw error;
    }
  }

  #storeVolumes(snapshot: SnapshotRef, signal: AbortSignal): Promise<SavedSnapshot> {
    const content = { fidelity: SnapshotFidelity.VOLUMES, parts: { volumes: this.#bundle.volumes } };
    return this.#worker.snapshots.save(this.#record.actorUid, snapshot, content, signal);
  }

  /** False if it failed and ended the sandbox. If it rejects, the sandbox runs on. */
  async #checkpoint(): Promise<boolean> {
    const { monitor, digest = "" } = this.#record;
    await this.#bundle.prepareCheckpoint(digest);
    this.#container.unwatch();
    try {
      await this.#relay?.withdraw();
      this.#note({ adoptable: false });
      await this.#container.checkpoint(this.#bundle.memory);
      await waitFor("the sandbox to end after its checkpoint", () => !isAlive(monitor));
      return true;
    } catch (error) {
      // runsc ends a sandbox whose checkpoint it has begun, and for a moment still calls it running.
      await sleep(MONITOR_GRACE_MS);
      if (!monitor || (await this.#container.status()) !== "running" || !isAlive(monitor)) {
        this.#worker.log?.warn(
          `actor ${this.#record.actorUid} lost its memory in a save: ${messageOf(error)}`,
        );
        return false;
      }
      this.#goOn(monitor);
      throw error;
    }
  }

  #goOn(monitor: Monitor): void {
    this.#container.watch(monitor, (how, clean) => void this.#ends(how, clean));
    this.#relay?.admit();
    this.#note({ adoptable: true });
  }

  #lose(error: unknown): void {
    this.#end.abort(new SandboxFailure("SandboxLost", `the sandbox was lost in a save: ${messageOf(error)}`));
  }

  async #ends(how: string, clean: boolean): Promise<void> {
    const event = `the sandbox ${how}`;
    const failure = this.#failure(this.#endReason, event, clean);
    this.#end.abort(await failure.catch(() => new SandboxFailure(this.#endReason, event)));
  }

  async #failure(reason: string, event: string, clean: boolean): Promise<SandboxFailure> {
    if (clean || !(await this.#cgroup.killedForMemory()))
      return new SandboxFailure(reason, this.log.explain(event));
    return new SandboxFailure("OutOfMemory", this.log.explain(`after a kill for lack of memory, ${event}`));
  }

  #note(change: Partial<SandboxRecord>): void {
    this.#record = { ...this.#record, ...change };
    this.#bundle.writeRecord(this.#record);
  }

  async #remove(): Promise<void> {
    await this.#work.catch(() => undefined);
    const { monitor } = this.#record;
    const deadlineMs = performance.now() + MONITOR_GRACE_MS;
    this.#container.unwatch();
    // Again and again, since a monitor that is still starting puts more processes there.
    await waitFor("the runtime to end", async () => {
      if (performance.now() > deadlineMs) killMonitor(monitor);
      return (await this.#cgroup.kill()) && !isAlive(monitor);
    });
    await this.#relay?.close();
    await this.#cgroup.remove();
    this.log.close();
    await this.#bundle.remove();
    await this.#releaseImage?.();
    this.#worker.onStopped(basename(this.#bundle.directory));
  }
}
