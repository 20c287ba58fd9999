import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { RUNTIMES } from "../../src/agent/drivers/oci/runtimes.js";
import { installProgram, installTools } from "../../src/agent/drivers/oci/sandbox-tools.js";
import { findProgram } from "../../src/agent/host/programs.js";
import { runTool } from "../../src/agent/host/run-tool.js";

const RUN_TIMEOUT_MS = 10 * 60_000;

/**
 * Prepares a bare gVisor sandbox in which socat relays port 80 to a unix socket of the host. Gives a function that runs
 * Perl there. Such a sandbox could not be checkpointed while a connection is open.
 */
export async function socatRelay(socketPath: string): Promise<(perlArgs: string[]) => Promise<unknown>> {
  const bundle = mkdtempSync(join(tmpdir(), "relay-"));
  const root = join(bundle, "rootfs");
  await installTools(root, { inUse: false });
  await installProgram(await findProgram("socat"), root, "socat");
  mkdirSync(join(root, "host"));
  const load = "/loader --library-path /";
  const script = `${load} /socat TCP-LISTEN:80,fork,nodelay UNIX-CONNECT:/host/${basename(socketPath)} &
    until /busybox nc 127.0.0.1 80 -e /busybox true 2>/dev/null; do :; done
    ${load} /perl "$@"`;
  return (perlArgs) => {
    const args = ["/busybox", "sh", "-c", script, "sh", ...perlArgs];
    const spec = {
      ociVersion: "1.0.2",
      root: { path: "rootfs", readonly: true },
      process: { args, cwd: "/", user: { uid: 0, gid: 0 }, env: ["PATH=/"] },
      mounts: [{ destination: "/host", type: "bind", source: dirname(socketPath), options: ["bind"] }],
    };
    writeFileSync(join(bundle, "config.json"), JSON.stringify(spec));
    const { program, flags } = RUNTIMES.gvisor;
    const own = ["--root", join(bundle, "state"), "--host-uds=open", "--ignore-cgroups"];
    const run = ["run", "--bundle", bundle, `relay-${randomUUID()}`];
    return runTool(program, [...own, ...flags, ...run], { timeoutMs: RUN_TIMEOUT_MS });
  };
}
