import { stat } from "node:fs/promises";
import { machine } from "node:os";
import type { Runtime } from "../driver.js";
import { findProgram } from "../host/programs.js";
import { runTool } from "../host/run-tool.js";
import type { OciRuntime } from "./runtimes.js";

/** Raised when the sandbox's mounts change, since a checkpoint is restored only into the same ones. */
const SCHEMA_VERSION = "1";
/** Programs, with the Debian package of each. */
const NEEDED = {
  skopeo: "skopeo",
  umoci: "umoci",
  socat: "socat",
  busybox: "busybox-static",
  mount: "mount",
  ldd: "libc-bin",
  mkfifo: "coreutils",
};

/** Names all that the host lacks, with how to get it. Otherwise gives the runtime to register. */
export async function checkHost({ sandboxClass, program }: OciRuntime, imageDir?: string): Promise<Runtime> {
  if (process.platform !== "linux") throw new Error(`the ${sandboxClass} driver runs only on Linux`);
  const missing: [string, string][] = [];
  for (const [name, debian] of Object.entries({ [program]: program, ...NEEDED })) {
    const path = await findProgram(name).catch(() => undefined);
    if (!path) missing.push([name, debian]);
    else if (name === "busybox" && (await succeeds(runTool("ldd", [path]))))
      missing.push(["a static busybox", debian]);
  }
  const faults = [
    missing.length > 0 &&
      `${missing.map(([name]) => name).join(", ")} on the PATH ` +
        `(on Debian: apt-get install ${missing.map(([, debian]) => debian).join(" ")})`,
    process.getuid?.() !== 0 && "root, for namespaces, mounts and cgroups (run it with sudo)",
    imageDir !== undefined && !(await succeeds(stat(imageDir))) && `its --image-dir, ${imageDir}, to exist`,
  ].filter(Boolean);
  if (faults.length > 0) throw new Error(`the ${sandboxClass} driver needs ${faults.join("; and ")}`);

  const version = /version (\S+)/.exec((await runTool(program, ["--version"])).toString())?.[1];
  if (!version) throw new Error(`${program} --version names no version`);
  const attributes = [
    { key: "architecture", value: machine() },
    { key: "version", value: version },
  ];
  return { sandboxClass, version: { schemaVersion: SCHEMA_VERSION, attributes } };
}

function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    () => false,
  );
}
