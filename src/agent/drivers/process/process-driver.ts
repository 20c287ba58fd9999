import { once } from "node:events";
import { readdir } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import type { Duplex, Readable } from "node:stream";
import pLimit from "p-limit";
import type { Sandbox } from "../../../../gen/berth/v1/agent_pb.js";
import { CHECKPOINT, DISK_LIMIT } from "../../../model/features.js";
import { messageOf } from "../../../model/text.js";
import {
  type DiskSpace,
  type LedgerRecord,
  type RunningSandbox,
  type SandboxDriver,
  SandboxFailure,
  type Task,
  type Usage,
} from "../../driver.js";
import { fileName } from "../../host/files.js";
import { settleAll } from "../../host/settle-all.js";
import { WorkQueue } from "../../host/work-queue.js";
import type { EndedRunDirectory } from "../../snapshots/ended-runs.js";
import type { SnapshotStore } from "../../snapshots/store.js";
import { diskSpaceAt } from "../../usage/disk-bytes.js";
import { type DataDirectory, type DirectoryOptions, openDataDirectory } from "../data-directory.js";
import { HOST, type ProcessHost, ProcessSandbox, stopAbandoned } from "./process-sandbox.js";
import { ProcessScanner } from "./process-scanner.js";
import { VOLUMES_VARIABLE } from "./template.js";

/** The kernel picks at random among thousands, so a few tries find one that no sandbox has been promised. */
const PORT_TRIES_MAX = 20;
/** More saves at once would be no faster on one disk, and would keep each workload frozen for longer. */
const SAVES_AT_ONCE_MAX = 16;
/** Enough to share each scan of the process table, and few enough to get through one without stalling the agent. */
const STOPS_AT_ONCE_MAX = 64;

/** Runs each actor as a plain child process. It isolates nothing, uses no image and limits only the disk. */
export class ProcessDriver implements SandboxDriver {
  readonly runtime = { sandboxClass: "process" };
  readonly snapshots: SnapshotStore;
  readonly features: readonly string[];
  readonly ledger: LedgerRecord;
  readonly endedRuns: EndedRunDirectory;
  readonly #data: DataDirectory;
  readonly #byPort = new Map<number, ProcessSandbox>();
  readonly #byId = new Map<string, ProcessSandbox>();
  readonly #host: ProcessHost;
  #closed: SandboxFailure | undefined;

  private constructor(data: DataDirectory) {
    this.#data = data;
    this.snapshots = data.snapshots;
    this.features = [...data.snapshots.features, CHECKPOINT, DISK_LIMIT];
    this.ledger = data.ledger;
    this.endedRuns = data.endedRuns;
    this.#host = {
      scanner: new ProcessScanner(VOLUMES_VARIABLE),
      saves: new WorkQueue(SAVES_AT_ONCE_MAX),
      stops: pLimit(STOPS_AT_ONCE_MAX),
      endedRuns: data.endedRuns,
      trash: data.trash,
    };
  }

  static async open(options: DirectoryOptions): Promise<ProcessDriver> {
    if (process.platform !== "linux") throw new Error("the process driver runs only on Linux");
    return new ProcessDriver(await openDataDirectory(options, "process"));
  }

  /** Adopts nothing, since a child's output and exit status can be read only by the agent process that started it. */
  async recover(): Promise<ReadonlyMap<string, RunningSandbox>> {
    const { sandboxes } = this.#data;
    const { stops } = this.#host;
    const names = await readdir(sandboxes);
    await settleAll(names.map((name) => stops(() => stopAbandoned(join(sandboxes, name), this.#host))));
    return new Map();
  }

  async start({ id, actorUid, template, restore }: Sandbox, task: Task): Promise<RunningSandbox> {
    if (!template) throw new Error("the server sent no template");
    const directory = join(this.#data.sandboxes, fileName(id));
    // An earlier agent process may have ended in the middle of this same start.
    await this.endedRuns.discard(id);
    const sandbox = await this.#withFreePort((port) => {
      const onStopped = (): void => {
        this.#byPort.delete(port);
        this.#byId.delete(id);
      };
      return new ProcessSandbox(actorUid, {
        ...this.#host,
        directory,
        port,
        snapshots: this.snapshots,
        onStopped,
      });
    });
    this.#byId.set(id, sandbox);
    try {
      if (this.#closed) throw this.#closed;
      await sandbox.start(template, restore, task);
      return sandbox;
    } catch (error) {
      await sandbox.stop();
      throw error;
    }
  }

  async connect(sandboxId: string, port: number, signal: AbortSignal): Promise<Duplex | undefined> {
    return this.#byId.get(sandboxId)?.connect(port, signal);
  }

  async measure(sandboxId: string): Promise<Usage | undefined> {
    return this.#byId.get(sandboxId)?.measure();
  }

  diskSpace(): Promise<DiskSpace> {
    return diskSpaceAt(this.#data.sandboxes);
  }

  followOutput(sandboxId: string, bytesMax: number): Readable | undefined {
    return this.#byId.get(sandboxId)?.workload.followOutput(bytesMax);
  }

  async output(sandboxId: string, bytesMax: number): Promise<Uint8Array | undefined> {
    return (
      this.#byId.get(sandboxId)?.workload.output.last(bytesMax) ?? this.endedRuns.output(sandboxId, bytesMax)
    );
  }

  /** Ends every sandbox, each with a failure that says why, and refuses to start more. */
  async stopAll(): Promise<void> {
    const message = "its worker's agent was stopped, and the process driver's actors end with their agent";
    // Marked as the worker's fault, so that an actor that is still starting is placed elsewhere.
    const failure = (this.#closed ??= new SandboxFailure("AgentStopped", message, { workerFault: true }));
    await settleAll([...this.#byPort.values()].map((sandbox) => sandbox.fail(failure)));
  }

  async close(): Promise<void> {
    await this.stopAll().finally(() => this.endedRuns.idle().then(() => this.#data.release()));
  }

  /** Skips ports that other sandboxes have been given: until a workload binds its port, the kernel still offers it. */
  async #withFreePort(create: (port: number) => ProcessSandbox): Promise<ProcessSandbox> {
    let fault = "those that the kernel offered are promised to other actors";
    for (let tries = 0; tries < PORT_TRIES_MAX; tries++) {
      const port = await unboundPort().catch((error: unknown) => void (fault = messageOf(error)));
      if (port === undefined || this.#byPort.has(port)) continue;
      const sandbox = create(port);
      this.#byPort.set(port, sandbox);
      return sandbox;
    }
    throw new SandboxFailure("NoFreePort", `cannot find a free port: ${fault}`, { workerFault: true });
  }
}

async function unboundPort(): Promise<number> {
  const server = createServer((socket) => socket.destroy()).listen(0, HOST);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
