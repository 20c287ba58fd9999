import { existsSync } from "node:fs";
import { chmod, copyFile, mkdir, rename, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { NAME_NETWORK } from "../../egress/name-table.js";
import { removeTree } from "../../host/files.js";
import { findProgram } from "../../host/programs.js";
import { runTool } from "../../host/run-tool.js";
import { WINDOW_BYTES } from "./tunnel-channel.js";

/** Where a sandbox sees the tools, read-only. */
export const TOOLS_MOUNT = "/.berth/bin";
/**
 * An interactive sandbox has its guest's build at `TOOLS_MOUNT`, which stays the same under every agent. The tunnel
 * must match the present agent, so it runs from a second mount.
 */
export const AGENT_TOOLS_MOUNT = "/.berth/agent";
export const HOSTNAME = "sandbox";
/** The tool that reaps orphans, as the sandbox's first process. */
export const INIT_TOOL = "tini-static";
/** Where the tunnel takes outbound connections. It is below the ports that Linux and gVisor hand out. */
export const OUTBOUND_PORT = 15981;
/** Where a workload that starts with rules waits for one connection, which says that its network is there. */
export const GATE_PORT = 15982;

/** Runs the words that follow it once the gate has been dialled. */
export const GATE_COMMAND = [
  ...[`${TOOLS_MOUNT}/busybox`, "sh", "-c"],
  ...[`${TOOLS_MOUNT}/busybox nc -l -p ${GATE_PORT} </dev/null && exec "$@"`, "gate"],
];

/** Perl runs with the host's own loader and libraries, whatever the image has. `tools` is where those are mounted. */
export function tunnelCommand(tools: string): string[] {
  return [
    ...[`${tools}/loader`, "--library-path", tools],
    ...[`${tools}/perl`, `${tools}/tunnel.pl`, String(WINDOW_BYTES)],
  ];
}

/** It has capabilities that the workload lacks, so it leaves the root first: /etc/ld.so.preload there may be the workload's. */
export function redirectCommand(tools: string): string[] {
  return [
    ...[`${tools}/busybox`, "chroot", tools, "/loader", "--library-path", "/", "/perl", "/redirect.pl"],
    ...[NAME_NETWORK.address, NAME_NETWORK.mask, String(OUTBOUND_PORT)],
  ];
}

/** Copies what the agent runs inside sandboxes. Those that have the directory mounted see the new files. */
export async function installTools(directory: string, { inUse }: { inUse: boolean }): Promise<void> {
  if (!inUse) await removeTree(directory);
  await mkdir(directory, { recursive: true });
  await chmod(directory, 0o755);
  for (const name of ["busybox", INIT_TOOL]) await install(await findProgram(name), directory, name);
  const { resolve } = createRequire(import.meta.url);
  await install(resolve("#tunnel.pl"), directory, "tunnel.pl");
  await install(resolve("#redirect.pl"), directory, "redirect.pl");
  await installProgram(await findProgram("perl"), directory, "perl");

  // Never replaced: it is a mount of its own, and gVisor cannot checkpoint one whose file has been deleted.
  const hosts = join(directory, "hosts");
  if (!existsSync(hosts)) await writeFile(hosts, `127.0.0.1 localhost ${HOSTNAME}\n::1 localhost\n`);
  await chmod(hosts, 0o644);
}

/** Copies a program with its libraries, and its loader under the name `loader`. */
export async function installProgram(program: string, directory: string, name: string): Promise<void> {
  await install(program, directory, name);
  const libraries = (await runTool("ldd", [program])).toString();
  for (const [, needed, path = ""] of libraries.matchAll(/^\s*(?:(\S+) => )?(\/.+) \(0x/gm))
    await install(path, directory, needed && !needed.includes("/") ? needed : "loader");
}

async function install(source: string, directory: string, name: string): Promise<void> {
  const draft = join(directory, "draft");
  await copyFile(source, draft);
  await chmod(draft, 0o755);
  await rename(draft, join(directory, name));
}
