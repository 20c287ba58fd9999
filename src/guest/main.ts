import { spawn } from "node:child_process";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { constants } from "node:os";
import type { GUEST_PORT } from "../model/guest.js";
import { workloadEnvironment } from "./environment.js";
import { createGuestServer } from "./server.js";
import { installSudo } from "./sudo/sudo.js";
import { IMAGE_USER } from "./users.js";

// The daemon inside an interactive sandbox: `node main.js [-- ENTRYPOINT ARGS...]`.
// This folder is copied into sandboxes alone, so it imports only its own files, Node's modules, and types.

const PORT_DEFAULT: typeof GUEST_PORT = 49983;
const PASSED_SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGWINCH"] as const;

const [program, ...args] = process.argv.slice(process.argv[2] === "--" ? 3 : 2);
// Otherwise a workload's `pkill node` would end the sandbox.
process.title = "berth-guest";

const port = Number(process.env.BERTH_GUEST_PORT ?? PORT_DEFAULT);
await installSudo(port);
const server = createGuestServer().listen(port, "127.0.0.1");
await once(server, "listening");
// Running out of descriptors fails one connection, and must not end the sandbox.
server.on("error", () => undefined);
if (port === 0) console.log((server.address() as AddressInfo).port);

if (program === undefined) {
  // A handler keeps SIGUSR1 from opening Node's debugger.
  process.on("SIGUSR1", () => undefined).on("SIGTERM", () => process.exit(0));
} else {
  for (const signal of PASSED_SIGNALS) process.on(signal, () => entrypoint.kill(signal));
  const [uid, gid] = IMAGE_USER?.split(":").map(Number) ?? [];
  const entrypoint = spawn(program, args, { stdio: "inherit", env: workloadEnvironment(), uid, gid });
  entrypoint.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
  entrypoint.on("error", ({ code }: NodeJS.ErrnoException) => {
    console.error(
      `cannot run '${program}': ${code === "ENOENT" ? "no such file or directory" : String(code)}`,
    );
    process.exit(code === "ENOENT" ? 127 : 126);
  });
}
