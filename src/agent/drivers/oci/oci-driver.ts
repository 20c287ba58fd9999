import { randomUUID } from "node:crypto";
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Duplex, Readable } from "node:stream";
import { create } from "@bufbuild/protobuf";
import pLimit from "p-limit";
import { SnapshotFidelity } from "../../../../gen/ateapi/common_pb.js";
import { ContainerSchema } from "../../../../gen/ateapi/template_pb.js";
import type { Sandbox } from "../../../../gen/berth/v1/agent_pb.js";
import { CHECKPOINT, DISK_LIMIT, GUEST } from "../../../model/features.js";
import { present } from "../../../model/refs.js";
import type {
  DiskSpace,
  LedgerRecord,
  Outbound,
  RunningSandbox,
  Runtime,
  SandboxDriver,
  Task,
  Usage,
} from "../../driver.js";
import { failAs } from "../../fail-as.js";
import { fileName } from "../../host/files.js";
import { bootId } from "../../host/process-table.js";
import { settleAll } from "../../host/settle-all.js";
import { WorkQueue } from "../../host/work-queue.js";
import type { EndedRunDirectory } from "../../snapshots/ended-runs.js";
import type { SnapshotStore } from "../../snapshots/store.js";
import { diskSpaceAt } from "../../usage/disk-bytes.js";
import { type DataDirectory, type DirectoryOptions, openDataDirectory } from "../data-directory.js";
import { Bundle, type SandboxRecord } from "./bundle.js";
import { type CgroupPlace, findCgroups } from "./cgroup.js";
import { GuestBuilds } from "./guest-builds.js";
import { checkHost, type Installed } from "./host-check.js";
import { type Image, ImageCache } from "./image-cache.js";
import { parseImageReference } from "./image-reference.js";
import type { ImageSources } from "./image-source.js";
import { type OciHost, OciSandbox, TRIAL_PREFIX } from "./oci-sandbox.js";
import type { Launch } from "./prepare.js";
import { RUNTIMES } from "./runtimes.js";
import { installTools, TOOLS_MOUNT } from "./sandbox-tools.js";
import { DEFAULT_SECCOMP } from "./seccomp-default.js";
import { readSeccompProfile, type SeccompProfile } from "./seccomp.js";
import { containerOf } from "./template.js";

/** More saves at once would be no faster on one disk, and would keep each workload frozen for longer. */
const SAVES_AT_ONCE_MAX = 8;
/** Adopting or removing a sandbox runs several programs, so only a few are done at a time. */
const RECOVERIES_AT_ONCE_MAX = 8;
const TRIAL_PORT = 8080;

export interface OciDriverOptions extends DirectoryOptions, ImageSources {
  readonly sandboxClass: keyof typeof RUNTIMES;
  /** The address of this host at which callers reach its actors: loopback by default. */
  readonly relayHost?: string;
  /** For runc: `default`, or the path of a profile in the OCI or Docker form. */
  readonly seccompProfile?: string;
}

interface Parts {
  readonly data: DataDirectory;
  readonly images: ImageCache;
  readonly placeOf: (name: string) => CgroupPlace;
}

/** Runs each actor in a sandbox of gVisor or runc, which outlives the agent. */
export class OciDriver implements SandboxDriver {
  readonly runtime: Runtime;
  readonly warning: SandboxDriver["warning"];
  readonly snapshots: SnapshotStore;
  readonly features: readonly string[];
  readonly ledger: LedgerRecord;
  readonly endedRuns: EndedRunDirectory;
  readonly #parts: Parts;
  readonly #host: OciHost;
  readonly #sandboxes = new Map<string, OciSandbox>();
  readonly #starts = new Set<Promise<unknown>>();

  private constructor({ registered, warning }: Installed, parts: Parts, host: Omit<OciHost, "onStopped">) {
    this.runtime = registered;
    this.warning = warning;
    this.snapshots = host.snapshots;
    this.features = [...host.snapshots.features, GUEST, CHECKPOINT, DISK_LIMIT];
    this.ledger = parts.data.ledger;
    this.endedRuns = host.endedRuns;
    this.#parts = parts;
    this.#host = { ...host, onStopped: (id) => this.#sandboxes.delete(id) };
  }

  /** Resolves only once a trial sandbox has run and answered. */
  static async open(options: OciDriverOptions): Promise<OciDriver> {
    const { sandboxClass, relayHost = "127.0.0.1" } = options;
    const installed = await checkHost(RUNTIMES[sandboxClass], options.imageDir);
    const { runtime } = installed;
    const seccomp = options.seccompProfile ? await seccompNamed(options.seccompProfile) : undefined;
    const placeOf = await findCgroups().catch(
      failAs(`the ${sandboxClass} driver needs writable cgroups at /sys/fs/cgroup, v1 or v2`),
    );
    const data = await openDataDirectory(options, sandboxClass);
    try {
      const { snapshots, endedRuns, trash } = data;
      const tools = join(dirname(data.sandboxes), "oci-tools");
      await installTools(tools, { inUse: (await readdir(data.sandboxes)).length > 0 });
      const images = await ImageCache.open(join(dirname(data.sandboxes), "oci-images"), options);
      const shared = {
        runtime,
        snapshots,
        endedRuns,
        trash,
        tools,
        guestBuilds: new GuestBuilds(snapshots.shared),
        relayHost,
        seccomp,
        saves: new WorkQueue(SAVES_AT_ONCE_MAX),
      };
      const driver = new OciDriver(installed, { data, images, placeOf }, shared);
      await driver.#trial().catch(failAs(`a trial sandbox did not run under ${runtime.program}`));
      return driver;
    } catch (error) {
      data.release();
      throw error;
    }
  }

  async recover(): Promise<ReadonlyMap<string, RunningSandbox>> {
    const { data, images } = this.#parts;
    const limit = pLimit(RECOVERIES_AT_ONCE_MAX);
    const buildsInUse = new Set(await this.snapshots.treesOfLocal());
    const recover = async (id: string): Promise<void> => {
      const record = await new Bundle(join(data.sandboxes, id)).readRecord();
      const sandbox = this.#add(id, record ?? this.#newRecord(id, ""));
      if (!record?.adoptable || record.monitor?.boot !== bootId()) return sandbox.stop();
      if (record.guestBuild) buildsInUse.add(record.guestBuild);
      await sandbox.adopt(record.digest ? images.hold(record.digest) : undefined);
    };
    await settleAll((await readdir(data.sandboxes)).map((id) => limit(recover, id)));
    await this.#host.guestBuilds.keepOnly(buildsInUse);
    return new Map(this.#sandboxes);
  }

  async start(
    { id, actor, actorUid, template, resources, restore }: Sandbox,
    task: Task,
    outbound?: Outbound,
  ): Promise<RunningSandbox> {
    if (!template) throw new Error("the server sent no template");
    const container = containerOf(template, this.#host.runtime.sandboxClass);
    const reference = parseImageReference(container.image);
    const image: Launch["image"] = (digest = reference.digest, pull) =>
      this.#parts.images.acquire({ ...reference, digest }, pull);
    const keepsMemory =
      this.#host.runtime.checkpoints &&
      template.snapshotConfig?.preferredFidelity === SnapshotFidelity.MEMORY;
    const interactive = template.interactive
      ? { actor: present(actor), keepsMemory, sudo: template.sudo }
      : undefined;
    const { volumes, diskLimit } = template;
    const launch = { container, volumes, diskLimit, resources, restore, interactive, image, outbound };
    const start = this.#start(fileName(id), actorUid, launch, task);
    this.#starts.add(start);
    return start.finally(() => this.#starts.delete(start));
  }

  async connect(sandboxId: string, port: number, signal: AbortSignal): Promise<Duplex | undefined> {
    return this.#sandboxes.get(sandboxId)?.connect(port, signal);
  }

  useOutbound(sandboxId: string, outbound: Outbound): void {
    this.#sandboxes.get(sandboxId)?.network.use(outbound);
  }

  async measure(sandboxId: string): Promise<Usage | undefined> {
    return this.#sandboxes.get(sandboxId)?.measure();
  }

  diskSpace(): Promise<DiskSpace> {
    return diskSpaceAt(this.#parts.data.sandboxes);
  }

  followOutput(sandboxId: string, bytesMax: number): Readable | undefined {
    return this.#sandboxes.get(sandboxId)?.log.addFollower(bytesMax);
  }

  async output(sandboxId: string, bytesMax: number): Promise<Uint8Array | undefined> {
    return this.#sandboxes.get(sandboxId)?.log.last(bytesMax) ?? this.endedRuns.output(sandboxId, bytesMax);
  }

  async stopAll(): Promise<void> {
    await Promise.allSettled(this.#starts);
    await settleAll([...this.#sandboxes.values()].map((sandbox) => sandbox.stop()));
  }

  /** Waits for the calls under way, and leaves the sandboxes running for the next agent process. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#starts);
    await Promise.allSettled([...this.#sandboxes.values()].map((sandbox) => sandbox.leave()));
    await this.endedRuns.idle();
    await this.#parts.images.close();
    this.#parts.data.release();
  }

  async #start(id: string, actorUid: string, launch: Launch, task: Task): Promise<OciSandbox> {
    const sandbox = this.#add(id, this.#newRecord(id, actorUid));
    try {
      await sandbox.start(launch, task);
      return sandbox;
    } catch (error) {
      await sandbox.stop();
      throw error;
    }
  }

  /**
   * Runs a small web server in a sandbox and probes it. That tests the overlay, the cgroup, the init and the
   * tunnel.
   */
  async #trial(): Promise<void> {
    const container = create(ContainerSchema, {
      command: [`${TOOLS_MOUNT}/busybox`, "httpd", "-f", "-p", String(TRIAL_PORT), "-h", TOOLS_MOUNT],
      wakeupProbe: { httpGet: { path: "/hosts", port: TRIAL_PORT } },
    });
    const image: Image = {
      digest: "",
      rootfs: this.#host.tools,
      settings: { entrypoint: [], cmd: [], env: [], cwd: "/", user: { uid: 0, gid: 0 } },
      release: () => Promise.resolve(),
    };
    const launch = { container, volumes: [], image: () => Promise.resolve(image) };
    const task = { signal: new AbortController().signal, progress: () => undefined };
    await (await this.#start(TRIAL_PREFIX + randomUUID(), "", launch, task)).stop();
  }

  #newRecord(id: string, actorUid: string): SandboxRecord {
    return { actorUid, cgroup: this.#parts.placeOf(`berth-${id}`), adoptable: false };
  }

  #add(id: string, record: SandboxRecord): OciSandbox {
    const sandbox = new OciSandbox(join(this.#parts.data.sandboxes, id), record, this.#host);
    this.#sandboxes.set(id, sandbox);
    return sandbox;
  }
}

async function seccompNamed(name: string): Promise<SeccompProfile> {
  if (name === "default") return DEFAULT_SECCOMP;
  return readSeccompProfile(name).catch(failAs(`cannot use ${name} as a seccomp profile`));
}
