import { readFileSync } from "node:fs";
import { chmod, mkdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { runTool } from "../../host/run-tool.js";

/** Made in the sandbox's own layer, where they hide any link that the image has in their place. */
const MOUNT_POINTS = ["proc", "sys", "dev", "tmp", ".berth"];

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

/**
 * Mounts an overlay of the shared image at `DIRECTORY/rootfs`. The runtime makes its mount points in the
 * upper layer.
 */
export async function mountRoot(directory: string, image: string): Promise<void> {
  const names = ["rootfs", "work", ...MOUNT_POINTS.map((name) => `upper/${name}`)];
  await Promise.all(names.map((name) => mkdir(join(directory, name), { recursive: true })));
  for (const name of ["upper", "upper/.berth", "upper/dev"]) await chmod(join(directory, name), 0o755);
  // runc gives a tmpfs the mode of its mount point, whatever the mount's options say.
  await chmod(join(directory, "upper/tmp"), 0o1777);
  // Relative, since a comma or a colon in the data directory's path would be read as a separator.
  const options = `nodev,nosuid,lowerdir=${relative(directory, image)},upperdir=upper,workdir=work`;
  await runTool("mount", ["--no-mtab", "-t", "overlay", "-o", options, "berth", "rootfs"], {
    cwd: directory,
  });
}

export async function unmountBelow(directory: string): Promise<void> {
  for (const { point } of mountTable().toReversed())
    if (point.startsWith(`${directory}/`)) await runTool("umount", ["--no-mtab", "--lazy", point]);
}
