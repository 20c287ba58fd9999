import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir, rename, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { removeTree } from "../../host/files.js";
import { findProgram } from "../../host/programs.js";
import { runTool } from "../../host/run-tool.js";
import { WINDOW_BYTES } from "./tunnel-channel.js";

/** Where a sandbox sees the tools, read-only. */
export const TOOLS_MOUNT = "/.berth/bin";
export const HOSTNAME = "sandbox";
/** The tool that reaps orphans, as the sandbox's first process. */
export const INIT_TOOL = "tini-static";

/** Perl runs with the host's own loader and libraries, whatever the image has. */
export const TUNNEL_COMMAND = [
  ...[`${TOOLS_MOUNT}/loader`, "--library-path", TOOLS_MOUNT],
  ...[`${TOOLS_MOUNT}/perl`, `${TOOLS_MOUNT}/tunnel.pl`, String(WINDOW_BYTES)],
];

/** Copies what the agent runs inside sandboxes. Those that have the directory mounted see the new files. */
export async function installTools(directory: string, { inUse }: { inUse: boolean }): Promise<void> {
  if (!inUse) await removeTree(directory);
  await mkdir(directory, { recursive: true });
  await chmod(directory, 0o755);
  const install = async (source: string, name = basename(source)): Promise<void> => {
    const draft = join(directory, "draft");
    await copyFile(source, draft);
    await chmod(draft, 0o755);
    await rename(draft, join(directory, name));
  };
  for (const name of ["perl", "busybox", INIT_TOOL]) await install(await findProgram(name));
  await install(createRequire(import.meta.url).resolve("#tunnel.pl"));
  const libraries = (await runTool("ldd", [join(directory, "perl")])).toString();
  for (const [, needed, path = ""] of libraries.matchAll(/^\s*(?:(\S+) => )?(\/\S+) \(/gm))
    await install(path, needed && !needed.includes("/") ? needed : "loader");

  // Never replaced: it is a mount of its own, and gVisor cannot checkpoint one whose file has been deleted.
  const hosts = join(directory, "hosts");
  if (!existsSync(hosts)) await writeFile(hosts, `127.0.0.1 localhost ${HOSTNAME}\n::1 localhost\n`);
  await chmod(hosts, 0o644);
}
