import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { expect } from "vitest";
import { MAIN } from "../support/serve.js";

export type Shell = ReturnType<typeof openShell>;

/** One shell that stops at a failure, as a reader would. `launcher` is a command that runs the rest of its line. */
export function openShell(options: Pick<SpawnOptions, "cwd" | "env">, launcher: string[] = []) {
  const [program, ...args] = [...launcher, "bash", "-e"];
  const child = spawn(program, args, { ...options, detached: true });
  const closed = once(child, "close");
  const seen = { stdout: "", stderr: "" };
  child.stdout.on("data", (text) => (seen.stdout += text));
  child.stderr.on("data", (text) => (seen.stderr += text));
  child.stdin.write(`shopt -s expand_aliases\nalias berth="'${process.execPath}' '${MAIN}'"\n`);

  /** Gives the script's standard output. */
  async function run(script: string) {
    seen.stdout = "";
    // A command that reads its input would otherwise swallow the lines after it.
    child.stdin.write(`{\n${script}\n} </dev/null\necho FINISHED\n`);
    await expect
      .poll(() => child.exitCode !== null || seen.stdout.endsWith("FINISHED\n"), { timeout: 180_000 })
      .toBe(true);
    expect(child.exitCode, `${script}\n${seen.stdout}${seen.stderr}`).toBeNull();
    return seen.stdout.slice(0, -"FINISHED\n".length);
  }

  return {
    pid: child.pid!,
    run,
    /** Runs the `$ ` lines of a transcript, and expects the rest as their output. */
    async replay(transcript: string) {
      const commands = transcript.match(/(?<=^\$ ).*/gm)!;
      expect(await run(commands.map((line) => `{ ${line}; } 2>&1 || true`).join("\n"))).toBe(
        transcript.replace(/^[$#] .*\n/gm, ""),
      );
    },
    async logged(message: string) {
      const find = () => new RegExp(`^.*"msg":"${message}".*\n`, "m").exec(seen.stderr)?.[0];
      await expect.poll(find).toBeDefined();
      return JSON.parse(find()!);
    },
    /** Kills the shell and all that it has left in the background. */
    async close() {
      if (!child.stdout.closed) process.kill(-child.pid!, "SIGKILL");
      await closed;
    },
  };
}
