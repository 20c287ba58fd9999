import { readFileSync } from "node:fs";
import { chmod, mkdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { runTool } from "../../host/run-tool.js";

/** Made in the sandbox's own layer, where they hide any link that the image has in their place. */
const MOUNT_POINTS = ["proc", "sys", "dev", "tmp", ".berth"];
/** Some kernels turn these on by default. The layer would then refer to the image's files, and not survive a copy. */
const SELF_CONTAINED_LAYER = "index=off,metacopy=off,redirect_dir=off";

export interface Mount {
  /** The part of the file system that is mounted. */
  readonly root: string;
  readonly point: string;
  readonly type: string;
  readonly options: readonly string[];
}

export function mountTable(): Mount[] {
  const unescape = (text = ""): string =>
    text.replace(/\\(\d{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
  const lines = readFileSync("/proc/self/mountinfo", "utf8").trim().split("\n");
  return lines.map((line) => {
    const fields = line.split(" ");
    const [type = "", , options = ""] = fields.slice(fields.indexOf("-") + 1);
    return { root: unescape(fields[3]), point: unescape(fields[4]), type, options: options.split(",") };
  });
}

/** Makes the empty upper layer of a root. The runtime makes its other mount points there. */
export async function makeLayer(layer: string): Promise<void> {
  await Promise.all(MOUNT_POINTS.map((name) => mkdir(join(layer, name), { recursive: true })));
  for (const name of ["", ".berth", "dev"]) await chmod(join(layer, name), 0o755);
  // runc gives a tmpfs the mode of its mount point, whatever the mount's options say.
  await chmod(join(layer, "tmp"), 0o1777);
}

/** Mounts an overlay of a layer on the shared image at `DIRECTORY/rootfs`. */
export async function mountRoot(directory: string, image: string, layer: string): Promise<void> {
  await Promise.all(["rootfs", "work"].map((name) => mkdir(join(directory, name), { recursive: true })));
  // Relative, since a comma or a colon in the data directory's path would be read as a separator.
  const layers = `lowerdir=${relative(directory, image)},upperdir=${relative(directory, layer)},workdir=work`;
  const options = `nodev,nosuid,${layers},${SELF_CONTAINED_LAYER}`;
  await runTool("mount", ["--no-mtab", "-t", "overlay", "-o", options, "berth", "rootfs"], {
    cwd: directory,
  });
}

export async function unmountBelow(directory: string): Promise<void> {
  for (const { point } of mountTable().toReversed())
    if (point.startsWith(`${directory}/`)) await runTool("umount", ["--no-mtab", "--lazy", point]);
}
