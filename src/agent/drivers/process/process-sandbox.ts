import { once } from "node:events";
import { mkdir, rm } from "node:fs/promises";
import { connect } from "node:net";
import { basename, join } from "node:path";
import type { Duplex } from "node:stream";
import type { LimitFunction } from "p-limit";
import { SnapshotFidelity } from "../../../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../../../gen/ateapi/template_pb.js";
import type { Sandbox, SnapshotRef } from "../../../../gen/berth/v1/agent_pb.js";
import { DEFAULT_PORT } from "../../../model/gateway-names.js";
import { OUTPUT_BYTES_MAX } from "../../../model/limits.js";
import { messageOf } from "../../../model/text.js";
import {
  type RunningSandbox,
  SandboxFailure,
  type SavedSnapshot,
  type Task,
  type Usage,
} from "../../driver.js";
import { codeOf, ignoring, PRIVATE_DIRECTORY, removeTree } from "../../host/files.js";
import { findProgram } from "../../host/programs.js";
import type { Trash } from "../../host/trash.js";
import type { WorkQueue } from "../../host/work-queue.js";
import type { EndedRunDirectory } from "../../snapshots/ended-runs.js";
import type { Transfer } from "../../snapshots/storage/storage.js";
import type { SnapshotStore } from "../../snapshots/store.js";
import { archiveTree } from "../../snapshots/streams.js";
import { bytesOfTrees } from "../../usage/disk-bytes.js";
import { diskAllowance, enforceDiskLimit } from "../../usage/disk-limit.js";
import { DiskMeter } from "../../usage/disk-meter.js";
import { measureUsage } from "../../usage/measure.js";
import { probeFailure } from "../probe.js";
import { ProcessFamily } from "./process-family.js";
import type { ProcessScanner } from "./process-scanner.js";
import { containerOf, environmentOf } from "./template.js";
import { Workload } from "./workload.js";

export const HOST = "127.0.0.1";
const ONLY_VOLUMES = { reason: "Unsupported", message: "the process driver saves only volumes" };

/** What the sandboxes of one driver share. Stops have a limit of their own, so that none waits for a long save. */
export interface ProcessHost {
  readonly scanner: ProcessScanner;
  readonly saves: WorkQueue;
  readonly stops: LimitFunction;
  readonly endedRuns: EndedRunDirectory;
  readonly trash: Trash;
}

export interface ProcessSandboxOptions extends ProcessHost {
  /** The sandbox's own directory, which does not exist yet. */
  readonly directory: string;
  readonly port: number;
  readonly snapshots: SnapshotStore;
  readonly onStopped: () => void;
}

/** Kills what an earlier agent process left running in a sandbox's directory, and removes all but its volumes. */
export async function stopAbandoned(directory: string, { scanner, endedRuns }: ProcessHost): Promise<void> {
  const family = familyIn(directory, scanner);
  await family.loadRecord();
  await family.kill();
  if (family.wasStarted) await endedRuns.keep(basename(directory), volumesIn(directory), new Uint8Array());
  await removeTree(directory);
}

/** One run of an actor as a child process. */
export class ProcessSandbox implements RunningSandbox {
  readonly address: string;
  readonly ended: Promise<SandboxFailure>;
  readonly workload: Workload;
  readonly #actorUid: string;
  readonly #options: ProcessSandboxOptions;
  readonly #family: ProcessFamily;
  readonly #disk = new DiskMeter((signal) => bytesOfTrees([this.#volumes], signal));
  /** The port that callers name, since the real one is different in each run. */
  #namedPort = DEFAULT_PORT;
  /** Aborts with the failure that `ended` gives. */
  readonly #end = new AbortController();
  /** The start or save under way, which must not have its files removed from under it. */
  #work: Promise<unknown> = Promise.resolve();
  #saved = false;
  #stopping: Promise<void> | undefined;

  constructor(actorUid: string, options: ProcessSandboxOptions) {
    this.#actorUid = actorUid;
    this.#options = options;
    this.#family = familyIn(options.directory, options.scanner);
    this.workload = new Workload(this.#family);
    this.address = `${HOST}:${options.port}`;
    this.ended = once(this.#end.signal, "abort").then(() => this.#end.signal.reason as SandboxFailure);
  }

  get #volumes(): string {
    return volumesIn(this.#options.directory);
  }

  async start(template: ActorTemplate, restore: Sandbox["restore"], task: Task): Promise<void> {
    const signal = AbortSignal.any([task.signal, this.#end.signal]);
    try {
      await (this.#work = this.#launch(template, restore, { ...task, signal }));
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    }
  }

  async save(snapshot: SnapshotRef, task: Task): Promise<SavedSnapshot> {
    this.#end.signal.throwIfAborted();
    return (this.#work = this.#options.saves.run(task, (advanced) =>
      this.#freezeAndSave(snapshot, { ...task, advanced }),
    ));
  }

  async checkpoint(snapshot: SnapshotRef, task: Transfer): Promise<SavedSnapshot> {
    this.#end.signal.throwIfAborted();
    return (this.#work = this.#options.saves.run(task, (advanced) =>
      this.#copyAndSave(snapshot, { ...task, advanced }),
    ));
  }

  /** The workload shares the host's loopback, so any other port would be some other program's. */
  async connect(port: number, signal: AbortSignal): Promise<Duplex> {
    if (port !== this.#namedPort && port !== this.#options.port)
      throw new Error(`the process driver offers only the workload's $PORT, as port ${this.#namedPort}`);
    const socket = connect({ host: HOST, port: this.#options.port, allowHalfOpen: true, noDelay: true });
    socket.on("error", () => undefined);
    try {
      await once(socket, "connect", { signal });
      return socket;
    } catch (error) {
      socket.destroy();
      throw codeOf(error) === "ECONNREFUSED" ? new Error("nothing listens on that port") : error;
    }
  }

  measure(): Promise<Usage> {
    return measureUsage(() => this.#family.counters(), this.#disk);
  }

  /** The driver limits neither cpu nor memory, so there is nothing to change. */
  resize(): Promise<void> {
    return Promise.resolve();
  }

  /** Ends the run for a reason of the driver's own. A save that has been asked for finishes first. */
  fail(failure: SandboxFailure): Promise<void> {
    this.#end.abort(failure);
    return this.stop();
  }

  stop(): Promise<void> {
    return (this.#stopping ??= this.#remove().catch((error: unknown) => {
      this.#stopping = undefined;
      throw error;
    }));
  }

  async #launch(template: ActorTemplate, restore: Sandbox["restore"], task: Task): Promise<void> {
    const { command, args, wakeupProbe } = containerOf(template);
    this.#namedPort = wakeupProbe?.httpGet?.port || DEFAULT_PORT;
    const [name = "", ...words] = [...command, ...args];
    const env = environmentOf(template, this.#options.port, this.#volumes);
    const program = await findProgram(name, env.PATH);
    await this.#prepareVolumes(template, restore, task);
    task.signal.throwIfAborted();
    await this.workload.spawn({ name, program, args: words, env }, (why) => this.#end.abort(why));
    const fault = wakeupProbe && (await probeFailure(wakeupProbe, { host: HOST, port: env.PORT }, task));
    if (fault) throw new SandboxFailure("ProbeFailed", this.workload.output.explain(fault));
  }

  async #prepareVolumes(template: ActorTemplate, restore: Sandbox["restore"], task: Task): Promise<void> {
    const { directory, snapshots } = this.#options;
    try {
      await mkdir(directory, PRIVATE_DIRECTORY);
      if (restore) {
        task.progress("Restoring", `restoring snapshot ${restore.uuid}`);
        await snapshots.restore(this.#actorUid, restore, { volumes: this.#volumes }, task);
      }
      for (const name of ["", ...template.volumes.map((volume) => volume.name)]) {
        await mkdir(join(this.#volumes, name), PRIVATE_DIRECTORY).catch(ignoring("EEXIST"));
      }
      if (template.diskLimit) {
        const allowance = await diskAllowance(template.diskLimit, this.#disk);
        void enforceDiskLimit(allowance, this.#disk, directory, (why) => this.#end.abort(why));
      }
    } catch (error) {
      if (error instanceof SandboxFailure) throw error;
      const message = `cannot prepare the durable directories: ${messageOf(error)}`;
      throw new SandboxFailure("DiskFailed", message, { workerFault: true });
    }
  }

  /** The workload is frozen, not killed, so that it can go on if the save fails. */
  async #freezeAndSave(snapshot: SnapshotRef, transfer: Transfer): Promise<SavedSnapshot> {
    try {
      await this.#family.freeze();
      const content = { fidelity: SnapshotFidelity.VOLUMES, parts: { volumes: this.#volumes } };
      const written = await this.#options.snapshots.save(this.#actorUid, snapshot, content, transfer);
      this.#saved = true;
      return { ...written, loss: ONLY_VOLUMES };
    } catch (error) {
      this.#family.thaw();
      throw error;
    }
  }

  /** The workload is frozen only while its files are copied on this disk. */
  async #copyAndSave(snapshot: SnapshotRef, transfer: Transfer): Promise<SavedSnapshot> {
    const { directory, snapshots } = this.#options;
    const archive = join(directory, "volumes.tar");
    try {
      const volumes = await this.#family
        .freeze()
        .then(() => archiveTree(this.#volumes, archive, transfer))
        .finally(() => this.#family.thaw());
      const content = { fidelity: SnapshotFidelity.VOLUMES, parts: { volumes } };
      const written = await snapshots.save(this.#actorUid, snapshot, content, transfer);
      return { ...written, loss: ONLY_VOLUMES };
    } finally {
      await rm(archive, { force: true });
    }
  }

  async #remove(): Promise<void> {
    this.#disk.close();
    await this.#work.catch(() => undefined);
    await this.#options.stops(async () => {
      await this.#family.kill();
      this.workload.closeOutput();
      const { directory, endedRuns, trash } = this.#options;
      if (!this.#saved && this.#family.wasStarted)
        await endedRuns.keep(basename(directory), this.#volumes, this.workload.output.last(OUTPUT_BYTES_MAX));
      await trash.take(directory);
    });
    this.#options.onStopped();
  }
}

function volumesIn(directory: string): string {
  return join(directory, "volumes");
}

function familyIn(directory: string, scanner: ProcessScanner): ProcessFamily {
  return new ProcessFamily(directory, volumesIn(directory), scanner);
}
