import { stat } from "node:fs/promises";
import { machine } from "node:os";
import type { SandboxDriver, Runtime } from "../../driver.js";
import { findProgram } from "../../host/programs.js";
import { runTool } from "../../host/run-tool.js";
import { succeeds } from "../../host/succeeds.js";
import { checkGnuTar } from "../../snapshots/tar.js";
import { mountTable } from "./mounts.js";
import { type OciRuntime, OLD_GVISOR, RUNSC_DATE_MIN } from "./runtimes.js";
import { INIT_TOOL } from "./sandbox-tools.js";

/** Raise this if an agent can no longer rebuild the mounts of an earlier agent's checkpoint. */
const SCHEMA_VERSION = "1";
/** Programs, with the Debian package of each. */
const NEEDED = {
  skopeo: "skopeo",
  umoci: "umoci",
  perl: "perl-base",
  [INIT_TOOL]: "tini",
  busybox: "busybox-static",
  mount: "mount",
  ldd: "libc-bin",
  mkfifo: "coreutils",
};

/** What is installed on the host. */
export interface Installed {
  readonly runtime: OciRuntime;
  readonly registered: Runtime;
  readonly warning?: SandboxDriver["warning"];
}

/** Throws, naming all that the host lacks and how to get it. */
export async function checkHost(runtime: OciRuntime, imageDir?: string): Promise<Installed> {
  const { sandboxClass, program } = runtime;
  if (process.platform !== "linux") throw new Error(`the ${sandboxClass} driver runs only on Linux`);
  const missing: [string, string][] = [];
  for (const [name, debian] of Object.entries({ [program]: program, ...NEEDED })) {
    const path = await findProgram(name).catch(() => undefined);
    if (!path) missing.push([name, debian]);
    else if (name === "busybox" && (await succeeds(runTool("ldd", [path]))))
      missing.push(["a static busybox", debian]);
  }
  if (!(await succeeds(checkGnuTar()))) missing.push(["GNU tar", "tar"]);
  const faults = [
    missing.length > 0 &&
      `${missing.map(([name]) => name).join(", ")} on the PATH ` +
        `(on Debian: apt-get install ${missing.map(([, debian]) => debian).join(" ")})`,
    process.getuid?.() !== 0 && "root, for namespaces, mounts and cgroups (run it with sudo)",
    !mountTable().some(({ type }) => type.startsWith("cgroup")) && "cgroups at /sys/fs/cgroup, v1 or v2",
    imageDir !== undefined && !(await succeeds(stat(imageDir))) && `its --image-dir, ${imageDir}, to exist`,
  ].filter(Boolean);
  if (faults.length > 0) throw new Error(`the ${sandboxClass} driver needs ${faults.join("; and ")}`);

  const version = /version (\S+)/.exec((await runTool(program, ["--version"])).toString())?.[1];
  if (!version) throw new Error(`${program} --version names no version`);
  const attributes = [
    { key: "architecture", value: machine() },
    { key: "version", value: version },
  ];
  const registered = { sandboxClass, version: { schemaVersion: SCHEMA_VERSION, attributes } };
  if (program !== "runsc" || !(Number(/20\d{6}/.exec(version)?.[0]) < RUNSC_DATE_MIN))
    return { runtime, registered };
  const message =
    `runsc ${version} cannot checkpoint a server that waits with epoll, as Node, Go and Python's asyncio do: ` +
    `such an actor loses its memory at every suspend, and keeps only its volumes. Install runsc ${RUNSC_DATE_MIN} or ` +
    "later (on Debian 12: apt-get install runsc/bookworm-backports)";
  return { runtime: OLD_GVISOR, registered, warning: { reason: "RuntimeTooOld", message } };
}
