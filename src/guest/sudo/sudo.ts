import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { dirname } from "node:path";
import { defaultShell } from "../accounts.js";
import { collect } from "../byte-reader.js";
import { workloadEnvironment } from "../environment.js";
import { GuestError } from "../errors.js";
import { startPerl } from "../perl.js";
import { bodyOf } from "../rpc.js";
import { userNamed } from "../users.js";
import { parseSudoArguments } from "./arguments.js";
import { RUNNER_SCRIPT, sudoScript } from "./scripts.js";

// gVisor ignores the set-user-ID bit, so the real sudo cannot work. This one has the guest, which is root, run the command.

const ALLOWED = process.env.BERTH_GUEST_SUDO === "1";
/** It comes before an image's own /usr/bin/sudo on the usual PATH. */
const SUDO_PATH = "/usr/local/bin/sudo";
/** More than Linux lets a program's arguments and variables take. */
const REQUEST_BYTES_MAX = 8 * 2 ** 20;
/** The caller's variables that are kept without `-E`. */
const KEPT_VARIABLE = /^(TERM|COLORTERM|LANG|LANGUAGE|LC_\w+|TZ)$/;

export async function installSudo(guestPort: number): Promise<void> {
  if (!ALLOWED) return;
  try {
    await mkdir(dirname(SUDO_PATH), { recursive: true });
    await rm(SUDO_PATH, { force: true });
    await writeFile(SUDO_PATH, sudoScript(guestPort), { mode: 0o755 });
  } catch (error) {
    // The sandbox's files may be at fault, and they can be mended only if it starts.
    console.error(`cannot install sudo: ${(error as Error).message}`);
  }
}

/** The route that `sudo` calls. It answers 200 for a command, 204 if there is none, and a refusal in plain text. */
export async function sudo(request: IncomingMessage, response: ServerResponse): Promise<void> {
  try {
    if (!ALLOWED) throw new GuestError("permission_denied", "this sandbox's template does not allow sudo");
    const body = await collect(bodyOf(request), REQUEST_BYTES_MAX);
    response.writeHead((await start(body.toString().split("\0").slice(0, -1))) ? 200 : 204).end();
  } catch (error) {
    const { status, message } = GuestError.from(error);
    response.writeHead(status).end(message);
  }
}

async function start([pid, directory, callerUid = "", count, ...rest]: string[]): Promise<boolean> {
  const asked = parseSudoArguments(rest.splice(0, Number(count)), defaultShell());
  const { command } = asked;
  if (command.length === 0) return false;
  const [user, caller] = await Promise.all([userNamed(asked.user), userNamed(callerUid)]);
  const callers = rest.flatMap((name, index) => (index % 2 === 0 ? [[name, rest[index + 1]] as const] : []));
  const own = workloadEnvironment();
  const env = {
    ...own,
    ...Object.fromEntries(callers.filter(([name]) => asked.keepsVariables || KEPT_VARIABLE.test(name))),
    // A user's PATH often leaves out the sbin directories.
    PATH: own.PATH,
    HOME: user.home,
    USER: user.name,
    LOGNAME: user.name,
    SUDO_USER: caller.name,
    SUDO_UID: caller.uid,
    SUDO_GID: caller.gid,
    ...asked.variables,
  };
  const settings = [
    ...[pid, user.uid, user.gid, user.groups.join(" ")],
    ...[asked.login && existsSync(user.home) ? user.home : directory, command.length, ...command],
    ...Object.entries(env).flat(),
  ];
  const { stdin } = await startPerl(RUNNER_SCRIPT, [], ["pipe", "ignore", "ignore"]);
  stdin?.on("error", () => undefined).end(`${settings.join("\0")}\0`);
  return true;
}
