import { type ChildProcess, spawn, type StdioOptions } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";

/** Where the agent mounts its tools in a sandbox. Outside one, the guest uses the host's Perl. */
export const TOOLS = "/.berth/bin";
const [PROGRAM, ...ARGUMENTS]: [string, ...string[]] = existsSync(`${TOOLS}/perl`)
  ? [`${TOOLS}/loader`, "--library-path", TOOLS, `${TOOLS}/perl`]
  : ["/usr/bin/perl"];

export const PERL_COMMAND = [PROGRAM, ...ARGUMENTS];

/**
 * Runs a script in a session of its own. Perl makes the system calls that Node has no function for. It has no
 * modules, so scripts write out Linux's constants, which are the same on x86-64 and arm64.
 */
export async function startPerl(script: string, args: string[], stdio: StdioOptions): Promise<ChildProcess> {
  const options = { stdio, env: {}, cwd: "/", detached: true };
  const child = spawn(PROGRAM, [...ARGUMENTS, "-e", script, "--", ...args], options);
  await once(child, "spawn");
  return child;
}
