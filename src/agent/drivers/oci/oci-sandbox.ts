import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Duplex } from "node:stream";
import { type Resources, SnapshotFidelity } from "../../../../gen/ateapi/common_pb.js";
import type { Container as ContainerSpec, Volume } from "../../../../gen/ateapi/template_pb.js";
import type { SnapshotRef } from "../../../../gen/berth/v1/agent_pb.js";
import { OUTPUT_BYTES_MAX } from "../../../model/limits.js";
import { messageOf } from "../../../model/text.js";
import { tracedStep } from "../../../tracing/tracing.js";
import {
  type Outbound,
  type RunningSandbox,
  SandboxFailure,
  type SavedSnapshot,
  type Task,
  type Usage,
} from "../../driver.js";
import { PRIVATE_DIRECTORY, removeTree } from "../../host/files.js";
import { waitFor } from "../../host/run-tool.js";
import { settleAll } from "../../host/settle-all.js";
import type { Trash } from "../../host/trash.js";
import type { WorkQueue } from "../../host/work-queue.js";
import type { EndedRunDirectory } from "../../snapshots/ended-runs.js";
import type { Transfer } from "../../snapshots/storage/storage.js";
import { diskAllowance, enforceDiskLimit } from "../../usage/disk-limit.js";
import { DiskMeter } from "../../usage/disk-meter.js";
import { measureUsage } from "../../usage/measure.js";
import { probeFailure } from "../probe.js";
import { Bundle, type Interactive, type SandboxRecord } from "./bundle.js";
import { Cgroup } from "./cgroup.js";
import { takeCheckpoint } from "./checkpoint.js";
import { Container, isAlive, killMonitor, type Monitor, MONITOR_GRACE_MS } from "./container.js";
import type { GuestBuilds } from "./guest-builds.js";
import { guestFailure } from "./guest-probe.js";
import type { Image } from "./image-cache.js";
import { SandboxNetwork } from "./network.js";
import { OutputLog } from "./output-log.js";
import { type Relay, startRelay } from "./relay.js";
import { cgroupCounters, sandboxDiskBytes } from "./sandbox-usage.js";
import { Save, type SaveHost } from "./save.js";
import type { SeccompProfile } from "./seccomp.js";
import { Tunnel } from "./tunnel.js";

/** The prefix of the id of the trial sandbox, which an agent runs before it registers. */
export const TRIAL_PREFIX = "trial-";
/** For a start from memory that would fail the same way if it were repeated. */
const WITHOUT_MEMORY_ADVICE = "'berth recover --without-memory' starts the actor from its volumes";
const PINNED_IMAGE_ADVICE =
  "the actor's root was made on that image; to lay its files on another, give the actor a template that names the other";

/** What the sandboxes of one driver share. */
export interface OciHost extends SaveHost {
  readonly guestBuilds: GuestBuilds;
  readonly tools: string;
  readonly relayHost: string;
  readonly seccomp?: SeccompProfile;
  readonly saves: WorkQueue;
  readonly endedRuns: EndedRunDirectory;
  readonly trash: Trash;
  readonly onStopped: (id: string) => void;
}

export interface Launch {
  readonly container: ContainerSpec;
  readonly volumes: readonly Volume[];
  readonly diskLimit?: string;
  readonly resources?: Resources;
  readonly restore?: SnapshotRef;
  readonly interactive?: Interactive;
  readonly outbound?: Outbound;
  /** Gets the container's image or, for a checkpoint or a kept root, the one that it was made on. */
  readonly image: (digest: string | undefined, task: Task) => Promise<Image>;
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
    const save = new Save(snapshot, this.#host, {
      record: this.#record,
      bundle: this.#bundle,
      container: this.#container,
      cgroup: this.#cgroup,
      withdraw: () => this.#withdraw(),
      returnToService: (monitor) => this.#returnToService(monitor),
      restart: () => this.#restart(),
      lose: (failure) => this.#end.abort(failure),
    });
    const run = async (advanced: () => void): Promise<SavedSnapshot> => {
      const written = await save.run(task.signal, advanced);
      this.#saved = true;
      return written;
    };
    return (this.#work = this.#host.saves.run(task, run));
  }

  async checkpoint(snapshot: SnapshotRef, task: Transfer): Promise<SavedSnapshot> {
    this.#end.signal.throwIfAborted();
    const take = (advanced: () => void): Promise<SavedSnapshot> =>
      takeCheckpoint(
        snapshot,
        this.#host,
        {
          record: this.#record,
          bundle: this.#bundle,
          container: this.#container,
          holdingConnections: (work) => this.#tunnel.holding(work),
          disconnect: () => this.#disconnect(),
          reconnect: () => this.#reconnect(),
          lose: (failure) => this.#end.abort(failure),
        },
        { ...task, advanced },
      );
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
    const { container, resources, restore } = launch;
    const warm = restore?.fidelity === SnapshotFidelity.MEMORY;
    await this.#prepare(launch, warm, task).catch((error: unknown) => {
      if (error instanceof SandboxFailure) throw error;
      const message = `the worker cannot prepare a sandbox: ${messageOf(error)}`;
      throw new SandboxFailure("HostFailed", message, { workerFault: true });
    });
    await this.#cgroup.limit(resources);
    this.#limitDisk();
    const probe = container.wakeupProbe;
    if (probe?.httpGet) await this.#listen(probe.httpGet.port);
    await tracedStep("run container", { "berth.from_memory": warm }, () => this.#run(warm, task.signal));
    const target = { host: this.#host.relayHost, port: this.#record.ports?.host };
    const guestFault = launch.interactive && (await guestFailure(this.#tunnel, task.signal));
    const fault = guestFault ?? (probe && (await probeFailure(probe, target, task)));
    if (fault) throw await this.#failure("ProbeFailed", fault, false);
    this.#updateRecord({ adoptable: true });
  }

  async #prepare(launch: Launch, warm: boolean, task: Task): Promise<void> {
    const { directory, volumes, memory } = this.#bundle;
    const { actorUid, cgroup } = this.#record;
    const { snapshots, tools, guestBuilds, runtime, seccomp } = this.#host;
    // An earlier agent process may have ended in the middle of this same start.
    await this.#host.endedRuns.discard(basename(directory));
    await mkdir(directory, PRIVATE_DIRECTORY);
    this.#updateRecord({});
    if (launch.restore) {
      task.progress("Restoring", `restoring snapshot ${launch.restore.uuid}`);
      await snapshots.restore(
        actorUid,
        launch.restore,
        warm ? { volumes, memory } : { volumes },
        task.signal,
        task.advanced,
      );
    }
    const image = await this.#image(launch, warm, task);
    this.#releaseImage = () => image.release();
    const guestBuild = launch.interactive && (await this.#guestBuild(warm));
    const gated = warm ? this.#bundle.isCheckpointGated() : launch.outbound?.hasRules;
    this.#updateRecord({ digest: image.digest, guestBuild, gated });
    const authority = guestBuild || gated ? await launch.outbound?.authority() : undefined;
    if (warm) await this.network.restoreNames();
    const guest =
      launch.interactive && guestBuild
        ? { ...launch.interactive, build: guestBuilds.directoryOf(guestBuild) }
        : undefined;
    task.progress("Starting", `starting the sandbox under ${runtime.program}`);
    const surroundings = { tools, cgroup: cgroup.path, guest, gated, authority, seccomp };
    await settleAll([
      this.#bundle.assemble({ ...launch, image }, surroundings, task),
      this.#cgroup.create(),
      this.log.create(),
    ]);
    if (launch.diskLimit) this.#updateRecord({ disk: await diskAllowance(launch.diskLimit, this.#disk) });
  }

  #limitDisk(): void {
    const { disk } = this.#record;
    if (disk) void enforceDiskLimit(disk, this.#disk, this.#bundle.directory, (why) => this.#end.abort(why));
  }

  async #image({ image, container, interactive }: Launch, warm: boolean, task: Task): Promise<Image> {
    if (warm)
      return this.#bundle
        .imageOfCheckpoint()
        .then((digest) => image(digest, task))
        .catch(advise(WITHOUT_MEMORY_ADVICE));
    const pinned = interactive && (await this.#bundle.keptRoot.pinnedDigest(container.image));
    return pinned ? image(pinned, task).catch(advise(PINNED_IMAGE_ADVICE)) : image(undefined, task);
  }

  async #guestBuild(warm: boolean): Promise<string> {
    const { guestBuilds } = this.#host;
    if (!warm) return guestBuilds.own();
    const build = await this.#bundle.guestBuildOfCheckpoint().catch(advise(WITHOUT_MEMORY_ADVICE));
    await guestBuilds.fetch(build).catch(advise(WITHOUT_MEMORY_ADVICE));
    return build;
  }

  async #listen(inner: number, hostPort?: number): Promise<void> {
    this.#relay = await startRelay(this.#tunnel, inner, this.#host.relayHost, hostPort);
    this.address = this.#relay.address;
    this.#updateRecord({ ports: { inner, host: this.#relay.port } });
  }

  async #run(warm: boolean, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#endReason = warm ? "RestoreFailed" : "Exited";
    const files = { output: this.log.pipe, checkpoint: warm ? this.#bundle.memory : undefined };
    const monitor = await this.#container
      .launch(files, (how, clean) => void this.#reportEnd(how, clean))
      .catch((error: unknown) => {
        throw new SandboxFailure("HostFailed", messageOf(error), { workerFault: true });
      });
    this.#updateRecord({ monitor });
    await this.#container.started(signal);
    this.#endReason = "Exited";
    this.#tunnel.open();
    this.network.open();
    await removeTree(this.#bundle.memory);
    await this.network.ready({ gated: !warm && !!this.#record.gated }, signal);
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

  #reconnect(): void {
    this.#tunnel.open();
    this.network.open();
  }

  async #closeTunnel(): Promise<void> {
    await Promise.all([this.network.close(), this.#tunnel.close()]);
  }

  #returnToService(monitor: Monitor): void {
    this.#container.watch(monitor, (how, clean) => void this.#reportEnd(how, clean));
    this.#reconnect();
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

/** For `catch`: adds what the user can do to a failure that is not the worker's fault. */
function advise(advice: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof SandboxFailure) || error.workerFault) throw error;
    throw new SandboxFailure(error.reason, `${error.message}; ${advice}`);
  };
}
