import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { messageOf } from "../../model/text.js";
import { runTool, toolEnvironment } from "../host/run-tool.js";

const FLAGS = [
  "--file=-",
  // Records of 64 KiB, which is what Node takes from a pipe at a time.
  "--blocking-factor=128",
  "--numeric-owner",
  "--xattrs",
  "--xattrs-include=*",
  // An SELinux label belongs to the worker's policy, and another worker may refuse it.
  "--xattrs-exclude=security.selinux",
  // These warn of a socket that is left out and of a time far from now. Neither is a fault.
  "--warning=no-file-ignored",
  "--warning=no-timestamp",
  "--no-unquote",
];

/** A file system without extended attributes has none to lose. */
const HARMLESS = /: Cannot [fl]?listxattr(at)?: Operation not supported$/;

const BROKEN_PIPE = /^tar: "?-"?: /;

/** The first error message that tar printed. */
export class TarComplaint extends Error {}

export async function checkGnuTar(): Promise<void> {
  const version = await runTool("tar", ["--version"], { env: environment() }).then(String, messageOf);
  if (version.includes("(GNU tar)")) return;
  const [firstLine = ""] = version.split("\n");
  throw new Error(`snapshots need GNU tar as \`tar\` on the PATH; install it (found instead: ${firstLine})`);
}

/**
 * Runs tar in `root` while `move` feeds or drains it, and settles only once both have ended.
 * Any complaint fails it, since tar exits with 0 after some losses, such as an attribute that it could not set.
 * `faultInListing` is given the other lines that tar prints, and what it returns counts as a complaint.
 */
export async function runTar(
  root: string,
  args: readonly string[],
  signal: AbortSignal,
  move: (tar: { stdin: Writable; stdout: Readable }) => Promise<void>,
  faultInListing?: (line: string) => string | undefined,
): Promise<void> {
  signal.throwIfAborted();
  const tar = spawn("tar", [...FLAGS, `--directory=${root}`, ...args], { env: environment() });
  await once(tar, "spawn");
  const closed = once(tar, "close");
  const kill = (): void => void tar.kill("SIGKILL");
  signal.addEventListener("abort", kill);
  if (signal.aborted) kill();
  let complaint: string | undefined;
  createInterface(tar.stderr).on("line", (line) => {
    const fault = faultInListing && !line.startsWith("tar: ") ? faultInListing(line) : line;
    if (fault === undefined || HARMLESS.test(fault)) return;
    complaint ??= fault;
    kill();
  });
  const failure = await move(tar).catch((error: unknown) => {
    kill();
    tar.stdout.destroy();
    return error as Error;
  });
  await closed.finally(() => signal.removeEventListener("abort", kill));
  signal.throwIfAborted();
  // Once `move` has failed, as on a full disk, tar complains of the pipe, which is not the cause.
  if (complaint !== undefined && !(failure && BROKEN_PIPE.test(complaint))) throw new TarComplaint(complaint);
  if (failure) throw failure;
  if (tar.exitCode !== 0) throw new Error(`tar ended with ${tar.signalCode ?? String(tar.exitCode)}`);
}

/** In the C locale tar takes names as bytes, and its messages are the ones that callers look for. */
function environment(): NodeJS.ProcessEnv {
  return { ...toolEnvironment(), LC_ALL: "C" };
}
