import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import type { Duplex } from "node:stream";
import type { Resources } from "../../../../gen/ateapi/common_pb.js";
import type { SnapshotRef } from "../../../../gen/berth/v1/agent_pb.js";
import { OUTPUT_BYTES_MAX } from "../../../model/limits.js";
import { messageOf } from "../../../model/text.js";
import { tracedStep } from "../../../tracing/tracing.js";
import {
  type RunningSandbox,
  SandboxFailure,
  type SavedSnapshot,
  type Task,
  type Usage,
} from "../../driver.js";
import { removeTree } from "../../host/files.js";
import { waitFor } from "../../host/run-tool.js";
import type { Trash } from "../../host/trash.js";
import type { WorkQueue } from "../../host/work-queue.js";
import type { Transfer } from "../../snapshots/storage/storage.js";
import { enforceDiskLimit } from "../../usage/disk-limit.js";
import { DiskMeter } from "../../usage/disk-meter.js";
import { measureUsage } from "../../usage/measure.js";
import { probeFailure } from "../probe.js";
import { Bundle, type SandboxRecord } from "./bundle.js";
import { Cgroup } from "./cgroup.js";
import { type Checkpointable, takeCheckpoint } from "./checkpoint.js";
import { Container, isAlive, killMonitor, type Monitor, MONITOR_GRACE_MS } from "./container.js";
import { guestFailure } from "./guest-probe.js";
import type { Image } from "./image-cache.js";
import { SandboxNetwork } from "./network.js";
import { OutputLog } from "./output-log.js";
import {
  type Launch,
  type PrepareHost,
  prepareSandbox,
  startsFromMemory,
  WITHOUT_MEMORY_ADVICE,
} from "./prepare.js";
import { type Relay, startRelay } from "./relay.js";
import { cgroupCounters, sandboxDiskBytes } from "./sandbox-usage.js";
import { type Saveable, saveSandbox } from "./save.js";
import { Tunnel } from "./tunnel.js";

/** The prefix of the id of the trial sandbox, which an agent runs before it registers. */
export const TRIAL_PREFIX = "trial-";

/** What the sandboxes of one driver share. */
export interface OciHost extends PrepareHost {
  readonly relayHost: string;
  readonly saves: WorkQueue;
  readonly trash: Trash;
  readonly onStopped: (id: string) => void;
}

/** One run of an actor under an OCI runtime. */
export class OciSandbox implements RunningSandbox {
  address = "";
  readonly ended: Promise<SandboxFailure>;
  readonly log: OutputLog;
  readonly network: SandboxNetwork;
  readonly #host: OciHost;
  readonly #bundle: Bundle;
  readonly #container: Container;
  readonly #cgroup: Cgroup;
  readonly #tunnel = new Tunnel(() =>
    this.#container.spawnTunnel({ interactive: !!this.#record.guestBuild }),
  );
  readonly #disk = new DiskMeter((signal) =>
    sandboxDiskBytes(this.#bundle, this.#record.cgroup, this.#host.runtime, signal),
  );
  /** Aborts with the failure that `ended` gives. */
  readonly #end = new AbortController();
  #record: SandboxRecord;
  #relay: Relay | undefined;
  #releaseImage: Image["release"] | undefined;
  /** The reason for an end of the workload, which is different while its memory is being restored. */
  #endReason: "Exited" | "RestoreFailed" = "Exited";
  /** The call under way, which must not have its files removed from under it. */
  #work: Promise<unknown> = Promise.resolve();
  #saved = false;
  #stopping: Promise<void> | undefined;

  constructor(directory: string, record: SandboxRecord, host: OciHost) {
    this.#host = host;
    this.#record = record;
    this.#bundle = new Bundle(directory);
    this.#container = new Container(host.runtime, directory);
    this.#cgroup = new Cgroup(record.cgroup);
    this.log = new OutputLog(directory);
    this.network = new SandboxNetwork({
      bundle: this.#bundle,
      container: this.#container,
      tunnel: this.#tunnel,
      interactive: () => !!this.#record.guestBuild,
    });
    this.ended = once(this.#end.signal, "abort").then(() => this.#end.signal.reason as SandboxFailure);
  }

  /** If it rejects, `stop` must follow. */
  async start(launch: Launch, task: Task): Promise<void> {
    const signal = AbortSignal.any([task.signal, this.#end.signal]);
    if (launch.outbound) this.network.use(launch.outbound);
    try {
      await (this.#work = this.#start(launch, { ...task, signal }));
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    }
  }

  /**
   * Takes over from an earlier agent process. A sandbox that ended meanwhile is adopted too, so that its end
   * is reported.
   */
  async adopt(releaseImage: Image["release"] | undefined): Promise<void> {
    const { monitor, ports } = this.#record;
    this.#releaseImage = releaseImage;
    this.log.follow();
    if (!monitor || !isAlive(monitor)) return this.#reportEnd("ended while its agent was away", false);
    // It is paused if that agent was killed in the middle of a save.
    if ((await this.#container.status()) === "paused") await this.#container.resume();
    await this.#bundle.removeCheckpoint();
    if (ports) await this.#listen(ports.inner, ports.host);
    this.#returnToService(monitor);
    this.#limitDisk();
  }

  async save(snapshot: SnapshotRef, task: Task): Promise<SavedSnapshot> {
    this.#end.signal.throwIfAborted();
    const sandbox: Saveable = {
      record: this.#record,
      bundle: this.#bundle,
      container: this.#container,
      cgroup: this.#cgroup,
      withdraw: () => this.#withdraw(),
      returnToService: (monitor) => this.#returnToService(monitor),
      restart: () => this.#restart(),
      lose: (failure) => this.#end.abort(failure),
    };
    const run = async (advanced: () => void): Promise<SavedSnapshot> => {
      const written = await saveSandbox(snapshot, this.#host, sandbox, { ...task, advanced });
      this.#saved = true;
      return written;
    };
    return (this.#work = this.#host.saves.run(task, run));
  }

  async checkpoint(snapshot: SnapshotRef, task: Transfer): Promise<SavedSnapshot> {
    this.#end.signal.throwIfAborted();
    const sandbox: Checkpointable = {
      record: this.#record,
      bundle: this.#bundle,
      container: this.#container,
      holdingConnections: (work) => this.#tunnel.holding(work),
      disconnect: () => this.#disconnect(),
      reconnect: () => this.#openTunnel(),
      lose: (failure) => this.#end.abort(failure),
    };
    const take = (advanced: () => void): Promise<SavedSnapshot> =>
      takeCheckpoint(snapshot, this.#host, sandbox, { ...task, advanced });
    return (this.#work = this.#host.saves.run(task, take));
  }

  connect(port: number, signal: AbortSignal): Promise<Duplex> {
    return this.#tunnel.dial(port, signal);
  }

  measure(): Promise<Usage> {
    return measureUsage(() => cgroupCounters(this.#record.cgroup), this.#disk);
  }

  watchConnections(listener: (connections: number) => void): void {
    this.#relay?.watchConnections(listener);
  }

  resize(resources: Resources): Promise<void> {
    const resizing = this.#cgroup.limit(resources);
    // A checkpoint may be under way too.
    this.#work = Promise.allSettled([this.#work, resizing]).then(() => undefined);
    return resizing;
  }

  stop(): Promise<void> {
    return (this.#stopping ??= this.#remove().catch((error: unknown) => {
      this.#stopping = undefined;
      throw error;
    }));
  }

  /** Lets go of the sandbox, which runs on for the next agent process. */
  async leave(): Promise<void> {
    this.#disk.close();
    await this.#work.catch(() => undefined);
    await this.#stopping?.catch(() => undefined);
    this.#container.unwatch();
    this.#relay?.close();
    await this.#closeTunnel();
    this.log.close();
  }

  async #start(launch: Launch, task: Task): Promise<void> {
    const { container, resources } = launch;
    const fromMemory = startsFromMemory(launch);
    const parts = {
      record: this.#record,
      bundle: this.#bundle,
      cgroup: this.#cgroup,
      log: this.log,
      network: this.network,
      disk: this.#disk,
      updateRecord: (change: Partial<SandboxRecord>) => this.#updateRecord(change),
      holdImage: (image: Image) => (this.#releaseImage = () => image.release()),
    };
    await prepareSandbox(launch, this.#host, parts, task);
    await this.#cgroup.limit(resources);
    this.#limitDisk();
    const probe = container.wakeupProbe;
    if (probe?.httpGet) await this.#listen(probe.httpGet.port);
    await tracedStep("run container", { "berth.from_memory": fromMemory }, () =>
      this.#run(fromMemory, task.signal),
    );
    const target = { host: this.#host.relayHost, port: this.#record.ports?.host };
    const guestFault = launch.interactive && (await guestFailure(this.#tunnel, task.signal));
    const fault = guestFault ?? (probe && (await probeFailure(probe, target, task)));
    if (fault) throw await this.#failure("ProbeFailed", fault, false);
    this.#updateRecord({ adoptable: true });
  }

  #limitDisk(): void {
    const { disk } = this.#record;
    if (disk) void enforceDiskLimit(disk, this.#disk, this.#bundle.directory, (why) => this.#end.abort(why));
  }

  async #listen(inner: number, hostPort?: number): Promise<void> {
    this.#relay = await startRelay(this.#tunnel, inner, this.#host.relayHost, hostPort);
    this.address = this.#relay.address;
    this.#updateRecord({ ports: { inner, host: this.#relay.port } });
  }

  async #run(fromMemory: boolean, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#endReason = fromMemory ? "RestoreFailed" : "Exited";
    const files = { output: this.log.pipe, checkpoint: fromMemory ? this.#bundle.memory : undefined };
    const monitor = await this.#container
      .launch(files, (how, clean) => void this.#reportEnd(how, clean))
      .catch((error: unknown) => {
        throw new SandboxFailure("HostFailed", messageOf(error), { workerFault: true });
      });
    this.#updateRecord({ monitor });
    await this.#container.started(signal);
    this.#endReason = "Exited";
    this.#openTunnel();
    await removeTree(this.#bundle.memory);
    await this.network.ready({ gated: !fromMemory && !!this.#record.gated }, signal);
  }

  async #restart(): Promise<void> {
    await this.#container.delete();
    await this.#run(true, this.#end.signal);
    this.#updateRecord({ adoptable: true });
  }

  async #withdraw(): Promise<void> {
    this.#container.unwatch();
    await this.#disconnect();
    this.#updateRecord({ adoptable: false });
  }

  async #disconnect(): Promise<void> {
    await this.#closeTunnel();
    await this.#container.endExecs();
    this.network.saveNames();
  }

  #openTunnel(): void {
    this.#tunnel.open();
    this.network.open();
  }

  async #closeTunnel(): Promise<void> {
    await Promise.all([this.network.close(), this.#tunnel.close()]);
  }

  #returnToService(monitor: Monitor): void {
    this.#container.watch(monitor, (how, clean) => void this.#reportEnd(how, clean));
    this.#openTunnel();
    this.#updateRecord({ adoptable: true });
  }

  async #reportEnd(how: string, clean: boolean): Promise<void> {
    const advice = this.#endReason === "RestoreFailed" ? `; ${WITHOUT_MEMORY_ADVICE}` : "";
    const event = `the sandbox ${how}${advice}`;
    const failure = this.#failure(this.#endReason, event, clean);
    this.#end.abort(await failure.catch(() => new SandboxFailure(this.#endReason, event)));
  }

  async #failure(reason: string, event: string, clean: boolean): Promise<SandboxFailure> {
    if (clean || !(await this.#cgroup.killedForMemory()))
      return new SandboxFailure(reason, this.log.explain(event));
    return new SandboxFailure("OutOfMemory", this.log.explain(`after a kill for lack of memory, ${event}`));
  }

  #updateRecord(change: Partial<SandboxRecord>): void {
    this.#record = { ...this.#record, ...change };
    this.#bundle.writeRecord(this.#record);
  }

  async #remove(): Promise<void> {
    this.#disk.close();
    await this.#work.catch(() => undefined);
    const { monitor } = this.#record;
    const deadlineMs = performance.now() + MONITOR_GRACE_MS;
    this.#container.unwatch();
    // Kill repeatedly, since a monitor that is still starting adds processes to the cgroup.
    await waitFor("the runtime to end", async () => {
      if (performance.now() > deadlineMs) killMonitor(monitor);
      return (await this.#cgroup.kill()) && !isAlive(monitor);
    });
    this.#relay?.close();
    await this.#closeTunnel();
    await this.#cgroup.remove();
    this.log.end();
    const { directory, volumes } = this.#bundle;
    // The volumes may hold the upper layer of the root, which must not be moved while it is mounted.
    if (this.#record.guestBuild) await this.#bundle.unmount();
    // Keep the volumes only if config.json exists: before that, they may hold half of a restore.
    // The sandbox's record cannot be used for this, since it may not have survived a power cut.
    const assembled = existsSync(join(directory, "config.json"));
    if (assembled && !this.#saved && !basename(directory).startsWith(TRIAL_PREFIX))
      await this.#host.endedRuns.keep(basename(directory), volumes, this.log.last(OUTPUT_BYTES_MAX));
    await this.#host.trash.take(volumes);
    await this.#bundle.remove();
    await this.#releaseImage?.();
    this.#host.onStopped(basename(directory));
  }
}
