import { mkdir } from "node:fs/promises";
import { basename } from "node:path";
import { type Resources, SnapshotFidelity } from "../../../../gen/ateapi/common_pb.js";
import type { Container, Volume } from "../../../../gen/ateapi/template_pb.js";
import type { SnapshotRef } from "../../../../gen/berth/v1/agent_pb.js";
import { messageOf } from "../../../model/text.js";
import { type Outbound, SandboxFailure, type Task } from "../../driver.js";
import { PRIVATE_DIRECTORY } from "../../host/files.js";
import { settleAll } from "../../host/settle-all.js";
import type { EndedRunDirectory } from "../../snapshots/ended-runs.js";
import { diskAllowance } from "../../usage/disk-limit.js";
import type { DiskMeter } from "../../usage/disk-meter.js";
import type { Bundle, Interactive, SandboxRecord } from "./bundle.js";
import type { Cgroup } from "./cgroup.js";
import type { GuestBuilds } from "./guest-builds.js";
import type { Image } from "./image-cache.js";
import type { SandboxNetwork } from "./network.js";
import type { OutputLog } from "./output-log.js";
import type { SaveHost } from "./save.js";
import type { SeccompProfile } from "./seccomp.js";

/** For a start from memory that would fail the same way if it were repeated. */
export const WITHOUT_MEMORY_ADVICE = "'berth recover --without-memory' starts the actor from its volumes";
const PINNED_IMAGE_ADVICE =
  "the actor's root was made on that image; to lay its files on another, give the actor a template that names the other";

/** What a sandbox is to run. */
export interface Launch {
  readonly container: Container;
  readonly volumes: readonly Volume[];
  readonly diskLimit?: string;
  readonly resources?: Resources;
  readonly restore?: SnapshotRef;
  readonly interactive?: Interactive;
  readonly outbound?: Outbound;
  /** Gets the container's image or, for a checkpoint or a kept root, the one that it was made on. */
  readonly image: (digest: string | undefined, task: Task) => Promise<Image>;
}

export interface PrepareHost extends SaveHost {
  readonly guestBuilds: GuestBuilds;
  readonly tools: string;
  readonly seccomp?: SeccompProfile;
  readonly endedRuns: EndedRunDirectory;
}

/** What the preparation needs of its sandbox. */
interface Preparable {
  readonly record: SandboxRecord;
  readonly bundle: Bundle;
  readonly cgroup: Cgroup;
  readonly log: OutputLog;
  readonly network: SandboxNetwork;
  readonly disk: DiskMeter;
  updateRecord(change: Partial<SandboxRecord>): void;
  /** The sandbox releases the image when it stops, also if a later step fails. */
  holdImage(image: Image): void;
}

export function startsFromMemory({ restore }: Launch): boolean {
  return restore?.fidelity === SnapshotFidelity.MEMORY;
}

/** Makes all that must exist before the runtime starts: the restored files, the image, the bundle and the cgroup. */
export function prepareSandbox(
  launch: Launch,
  host: PrepareHost,
  sandbox: Preparable,
  task: Task,
): Promise<void> {
  return prepare(launch, host, sandbox, task).catch((error: unknown) => {
    if (error instanceof SandboxFailure) throw error;
    const message = `the worker cannot prepare a sandbox: ${messageOf(error)}`;
    throw new SandboxFailure("HostFailed", message, { workerFault: true });
  });
}

async function prepare(launch: Launch, host: PrepareHost, sandbox: Preparable, task: Task): Promise<void> {
  const { restore, interactive, outbound, diskLimit } = launch;
  const { snapshots, endedRuns, tools, guestBuilds, runtime, seccomp } = host;
  const { record, bundle } = sandbox;
  const { directory, volumes, memory } = bundle;
  const fromMemory = startsFromMemory(launch);
  // An earlier agent process may have ended in the middle of this same start.
  await endedRuns.discard(basename(directory));
  await mkdir(directory, PRIVATE_DIRECTORY);
  bundle.writeRecord(record);
  if (restore) {
    task.progress("Restoring", `restoring snapshot ${restore.uuid}`);
    await snapshots.restore(record.actorUid, restore, fromMemory ? { volumes, memory } : { volumes }, task);
  }

  const image = await acquireImage(launch, bundle, task);
  sandbox.holdImage(image);
  const guestBuild =
    interactive && (await (fromMemory ? savedBuild(bundle, guestBuilds) : guestBuilds.own()));
  const gated = fromMemory ? bundle.isCheckpointGated() : outbound?.hasRules;
  sandbox.updateRecord({ digest: image.digest, guestBuild, gated });
  const authority = guestBuild || gated ? await outbound?.authority() : undefined;
  if (fromMemory) await sandbox.network.restoreNames();
  const guest =
    interactive && guestBuild ? { ...interactive, build: guestBuilds.directoryOf(guestBuild) } : undefined;

  task.progress("Starting", `starting the sandbox under ${runtime.program}`);
  const surroundings = { tools, cgroup: record.cgroup.path, guest, gated, authority, seccomp };
  await settleAll([
    bundle.assemble({ ...launch, image }, surroundings, task),
    sandbox.cgroup.create(),
    sandbox.log.create(),
  ]);
  if (diskLimit) sandbox.updateRecord({ disk: await diskAllowance(diskLimit, sandbox.disk) });
}

async function acquireImage(launch: Launch, bundle: Bundle, task: Task): Promise<Image> {
  const { image, container, interactive } = launch;
  if (startsFromMemory(launch))
    return bundle
      .imageOfCheckpoint()
      .then((digest) => image(digest, task))
      .catch(advise(WITHOUT_MEMORY_ADVICE));
  const pinned = interactive && (await bundle.keptRoot.pinnedDigest(container.image));
  return pinned ? image(pinned, task).catch(advise(PINNED_IMAGE_ADVICE)) : image(undefined, task);
}

/** The build of the guest that the checkpoint's memory refers to. It is fetched if this worker lacks it. */
async function savedBuild(bundle: Bundle, guestBuilds: GuestBuilds): Promise<string> {
  const build = await bundle.guestBuildOfCheckpoint().catch(advise(WITHOUT_MEMORY_ADVICE));
  await guestBuilds.fetch(build).catch(advise(WITHOUT_MEMORY_ADVICE));
  return build;
}

/** For `catch`: adds what the user can do to a failure that is not the worker's fault. */
function advise(advice: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof SandboxFailure) || error.workerFault) throw error;
    throw new SandboxFailure(error.reason, `${error.message}; ${advice}`);
  };
}
