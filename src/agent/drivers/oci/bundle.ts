import { existsSync, renameSync, writeFileSync } from "node:fs";
import { chmod, chown, copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import type { ObjectRef } from "../../../../gen/ateapi/common_pb.js";
import type { Container, Volume } from "../../../../gen/ateapi/template_pb.js";
import { messageOf } from "../../../model/text.js";
import { SandboxFailure, type Task } from "../../driver.js";
import { fileName, ignoring, PRIVATE_DIRECTORY, removeTree } from "../../host/files.js";
import { diskAllowanceSchema } from "../../usage/disk-limit.js";
import { placeSchema } from "./cgroup.js";
import { monitorSchema } from "./container.js";
import type { Image } from "./image-cache.js";
import { DIGEST } from "./image-reference.js";
import { KeptRoot } from "./kept-root.js";
import { makeLayer, mountRoot, unmountBelow } from "./mounts.js";
import { writeResolverFile, writeTrustFiles } from "./network-files.js";
import {
  ENVIRONMENT_PATH,
  type GuestPaths,
  type HostPaths,
  INIT_PATH,
  type OciProcess,
  ociSpec,
} from "./oci-spec.js";
import { AGENT_TOOLS_MOUNT, INIT_TOOL, TOOLS_MOUNT } from "./sandbox-tools.js";
import { prepareDurableVolumes, prepareImageVolumes } from "./volumes.js";

const recordSchema = z.object({
  actorUid: z.string(),
  cgroup: placeSchema,
  digest: z.string().optional(),
  /** Set for an interactive sandbox: the build of the guest that it runs. */
  guestBuild: z.string().optional(),
  /** Whether its workload began with egress rules. A restore repeats what that adds to its config.json. */
  gated: z.boolean().optional(),
  disk: diskAllowanceSchema.optional(),
  monitor: monitorSchema.optional(),
  ports: z.object({ inner: z.int(), host: z.int() }).optional(),
  /** Whether another agent may take the sandbox over: it has turned ready, and is not on its way out. */
  adoptable: z.boolean(),
});

/** What the next agent process needs in order to adopt a sandbox, or to remove all of it. */
export type SandboxRecord = z.infer<typeof recordSchema>;

/** What an interactive sandbox needs besides its container. */
export interface Interactive {
  readonly actor: Pick<ObjectRef, "atespace" | "name">;
  /** Whether its snapshots are meant to hold its memory. */
  readonly keepsMemory: boolean;
  readonly sudo: boolean;
}

interface Surroundings extends Pick<HostPaths, "tools" | "cgroup" | "gated" | "seccomp"> {
  readonly guest?: Interactive & { build: string };
  /** The certificate of the egress authority, for a sandbox that is interactive or gated. */
  readonly authority?: string;
}

/** A sandbox's directory. */
export class Bundle {
  readonly directory: string;
  readonly volumes: string;
  /** A checkpoint on its way to or from a snapshot. */
  readonly memory: string;
  /** A copy of the volumes of a sandbox that runs on, on its way to a snapshot. */
  readonly volumesArchive: string;
  readonly keptRoot: KeptRoot;
  /** Holds the data of a /tmp that is saved with the memory. */
  readonly tmp: string;
  readonly resolverFile: string;
  readonly #layer: string;
  readonly #record: string;
  readonly #init: string;

  constructor(directory: string) {
    this.directory = directory;
    this.volumes = join(directory, "volumes");
    this.memory = join(directory, "memory");
    this.volumesArchive = join(directory, "volumes.tar");
    this.#record = join(directory, "sandbox.json");
    this.keptRoot = new KeptRoot(this.volumes);
    this.resolverFile = join(directory, "resolv.conf");
    this.tmp = join(directory, "tmp");
    this.#layer = join(directory, "upper");
    this.#init = join(this.#layer, INIT_PATH);
  }

  /** Not synced, since no sandbox outlives a power cut. */
  writeRecord(record: SandboxRecord): void {
    writeFileSync(`${this.#record}.partial`, JSON.stringify(record));
    renameSync(`${this.#record}.partial`, this.#record);
  }

  readRecord(): Promise<SandboxRecord | undefined> {
    return readFile(this.#record, "utf8")
      .then((text) => recordSchema.parse(JSON.parse(text)))
      .catch((error: unknown) =>
        error instanceof SyntaxError || error instanceof z.ZodError
          ? undefined
          : ignoring("ENOENT", "ENOTDIR")(error),
      );
  }

  /** Makes the root, the volumes and config.json for the runtime. Volumes that were restored are kept. */
  async assemble(
    { container, volumes, image }: { container: Container; volumes: readonly Volume[]; image: Image },
    { guest, authority, ...host }: Surroundings,
    task: Partial<Task>,
  ): Promise<void> {
    // A checkpoint carries its own copy of the init program. Its memory refers to that file, and this host's
    // may be another build.
    const init = existsSync(this.memory) ? join(this.memory, "init") : join(host.tools, INIT_TOOL);
    // A checkpoint of Berth 0.1 has no init. It can be restored only into the mounts that it had: a directory of
    // sockets, and neither the image's volumes nor a resolv.conf.
    const isOldCheckpoint = !existsSync(init);
    const sockets = isOldCheckpoint ? join(this.directory, "sockets") : undefined;
    await mkdir(sockets ?? dirname(this.#init), { recursive: true });
    if (!isOldCheckpoint) await copyFile(init, this.#init);
    const names = volumes.map(({ name }) => name);
    await prepareDurableVolumes(this.volumes, names, image.settings.user, task);
    await makeLayer(this.#layer);
    if (guest) await this.keptRoot.prepare({ name: container.image, digest: image.digest });
    await mountRoot(this.directory, image.rootfs, guest ? this.keptRoot.layer : this.#layer);
    const durable = container.volumeMounts
      .toSorted((a, b) => a.mountPath.length - b.mountPath.length)
      .map(({ name, mountPath }) => ({ destination: mountPath, source: join(this.volumes, fileName(name)) }));
    const place = {
      directory: this.volumes,
      root: join(this.directory, "rootfs"),
      durable,
      interactive: !!guest,
    };
    // Durable volumes come last, since one may lie inside a volume of the image.
    const binds = [
      ...(isOldCheckpoint ? [] : await prepareImageVolumes(place, image, task).catch(blameImage)),
      ...durable,
    ];
    const { root } = place;
    if (authority) await writeTrustFiles(dirname(this.#init), authority, { root, env: image.settings.env });
    const hasResolver =
      !isOldCheckpoint && (await writeResolverFile(this.resolverFile, { root, networked: !!authority }));
    const spec = ociSpec(container, image.settings, {
      ...host,
      volumes: binds,
      sockets,
      resolver: hasResolver ? this.resolverFile : undefined,
      guest: guest && (await this.#prepareGuest(guest)),
    });
    if (guest) await this.#writeEnvironment(spec.process);
    await writeFile(join(this.directory, "config.json"), JSON.stringify(spec));
  }

  /** Records the image's digest and the guest's build with the checkpoint, whose memory refers to their files. */
  async prepareCheckpoint({ digest = "", guestBuild, gated }: SandboxRecord): Promise<void> {
    await removeTree(this.memory);
    await mkdir(this.memory, PRIVATE_DIRECTORY);
    await writeFile(join(this.memory, "image"), digest);
    if (guestBuild) await writeFile(join(this.memory, "guest"), guestBuild);
    if (gated) await writeFile(join(this.memory, "gated"), "");
    await copyFile(this.#init, join(this.memory, "init")).catch(ignoring("ENOENT"));
  }

  async removeCheckpoint(): Promise<void> {
    for (const path of [this.memory, this.volumesArchive]) await removeTree(path);
  }

  async imageOfCheckpoint(): Promise<string> {
    const digest = await readFile(join(this.memory, "image"), "utf8").catch(ignoring("ENOENT"));
    if (digest && DIGEST.test(digest)) return digest;
    throw new SandboxFailure("SnapshotDamaged", "the snapshot does not say which image it was taken of");
  }

  async guestBuildOfCheckpoint(): Promise<string> {
    const build = await readFile(join(this.memory, "guest"), "utf8").catch(ignoring("ENOENT"));
    if (build) return build;
    throw new SandboxFailure("SnapshotDamaged", "the snapshot does not say which guest it was taken of");
  }

  isCheckpointGated(): boolean {
    return existsSync(join(this.memory, "gated"));
  }

  unmount(): Promise<void> {
    return unmountBelow(this.directory);
  }

  async remove(): Promise<void> {
    await this.unmount();
    await removeTree(this.directory);
  }

  /** A guest that is restored has the variables of the run that it was saved from, which may be another actor's. */
  async #writeEnvironment({ env, user }: OciProcess): Promise<void> {
    const path = join(this.#layer, ENVIRONMENT_PATH);
    await writeFile(path, JSON.stringify(env), { mode: 0o400 });
    await chown(path, user.uid, user.gid);
  }

  /** The files that name the actor are written at every start, so they are right after a restore under any name. */
  async #prepareGuest({
    actor,
    keepsMemory,
    sudo,
    build,
  }: Interactive & { build: string }): Promise<GuestPaths> {
    const berth = dirname(this.#init);
    for (const mount of [TOOLS_MOUNT, AGENT_TOOLS_MOUNT]) await mkdir(join(berth, basename(mount)));
    for (const [file, name] of Object.entries({ actor: actor.name, atespace: actor.atespace })) {
      await writeFile(join(berth, file), `${name}\n`);
      await chmod(join(berth, file), 0o444);
    }
    const tmp = keepsMemory ? this.tmp : this.keptRoot.tmp;
    await mkdir(tmp, { recursive: true });
    return { berth, build, tmp, tmpInCheckpoint: keepsMemory, sudo };
  }
}

/** Never the worker's fault: an image whose paths cannot be made would bench every worker in turn. */
function blameImage(error: unknown): never {
  if (error instanceof SandboxFailure) throw error;
  const message = `cannot make the image's volumes and working directory: ${messageOf(error)}`;
  throw new SandboxFailure("ImageInvalid", message);
}
