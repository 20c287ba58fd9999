import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir, readdir, rename, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { removeTree } from "../host/files.js";
import { findProgram } from "../host/programs.js";
import { runTool } from "../host/run-tool.js";

/** Where a sandbox sees the tools, read-only, and the directory for the relay's socket. */
export const TOOLS_MOUNT = "/.berth/bin";
export const SOCKETS_MOUNT = "/.berth/run";
export const HOSTNAME = "sandbox";

/** Runs one of the tools with the host's own loader and libraries, whatever the image has. */
export function toolCommand(name: "socat" | "busybox", ...args: string[]): string[] {
  const loader = name === "socat" ? [`${TOOLS_MOUNT}/loader`, "--library-path", TOOLS_MOUNT] : [];
  return [...loader, `${TOOLS_MOUNT}/${name}`, ...args];
}

/** Copies what the relay needs inside a sandbox. A copy that sandboxes have mounted is left as it is. */
export async function installRelayTools(directory: string, { inUse }: { inUse: boolean }): Promise<void> {
  if (inUse && existsSync(directory)) return;
  const draft = `${directory}.partial`;
  await removeTree(draft);
  await mkdir(draft);
  const socat = await findProgram("socat");
  await copyFile(socat, join(draft, "socat"));
  await copyFile(await findProgram("busybox"), join(draft, "busybox"));
  const libraries = (await runTool("ldd", [socat])).toString();
  for (const [, needed, path = ""] of libraries.matchAll(/^\s*(?:(\S+) => )?(\/\S+) \(/gm))
    await copyFile(path, join(draft, needed && !needed.includes("/") ? basename(needed) : "loader"));
  await writeFile(join(draft, "hosts"), `127.0.0.1 localhost ${HOSTNAME}\n::1 localhost\n`);
  for (const name of ["", ...(await readdir(draft))]) await chmod(join(draft, name), 0o755);
  await removeTree(directory);
  await rename(draft, directory);
}
