import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync, rmSync, writeFileSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { bootId, processRow, sendSignal } from "../../host/process-table.js";
import { runTool, toolEnvironment, waitFor, watchAdvance } from "../../host/run-tool.js";
import { repairCheckpoint } from "./checkpoint-repair.js";
import { redirectProcess, TUNNEL_USER, tunnelProcess } from "./oci-spec.js";
import type { OciRuntime } from "./runtimes.js";
import type { TunnelProcess } from "./tunnel.js";

/** As long as the server lets an operation run that is making progress. */
export const CHECKPOINT_TIMEOUT_MS = 60 * 60_000;
/**
 * Time for a monitor to notice that its sandbox has ended, and to reap its children. The host's init may be
 * slow to do that.
 */
export const MONITOR_GRACE_MS = 2000;
/** An adopted monitor is not this process's child, so its end can be noticed only by polling. */
const ADOPTED_POLL_MS = 250;

export const monitorSchema = z.object({ boot: z.string(), pid: z.int(), startTicks: z.number() });

/** The runtime's own process, which lives as long as the workload and ends with its status. */
export type Monitor = z.infer<typeof monitorSchema>;

export function isAlive(monitor: Monitor | undefined): boolean {
  const row = monitor?.boot === bootId() ? processRow(monitor.pid) : undefined;
  return row !== undefined && row.startTicks === monitor?.startTicks && !row.dead;
}

export function killMonitor(monitor: Monitor | undefined): void {
  if (monitor?.boot === bootId()) sendSignal(monitor.pid, monitor.startTicks, "SIGKILL");
}

/**
 * Runs the OCI runtime's commands on one bundle. The runtime keeps its state in the bundle, so removing that
 * removes all of it.
 */
export class Container {
  readonly #runtime: OciRuntime;
  readonly #directory: string;
  readonly #id: string;
  #unwatch: (() => void) | undefined;

  constructor(runtime: OciRuntime, directory: string) {
    this.#runtime = runtime;
    this.#directory = directory;
    this.#id = `berth-${basename(directory)}`;
  }

  /** Starts the monitor in a session of its own, where it outlives the agent. */
  async launch(
    { output, checkpoint }: { output: string; checkpoint?: string },
    onEnd: (how: string, clean: boolean) => void,
  ): Promise<Monitor> {
    const { program, runFlags } = this.#runtime;
    // Berth 0.1 had no init, and used ptrace. Restored on systrap, its processes soon hang or die as they fork.
    const platform = checkpoint && !existsSync(join(checkpoint, "init")) ? ["--platform=ptrace"] : [];
    const verb = checkpoint ? [...platform, "restore", "--image-path", checkpoint] : ["run", ...runFlags];
    const args = this.#args(...verb, "--bundle", this.#directory, "--pid-file", this.#pidFile, this.#id);
    rmSync(this.#pidFile, { force: true });
    const fd = openSync(output, "r+");
    let child: ChildProcess;
    try {
      child = spawn(program, args, {
        cwd: "/",
        env: toolEnvironment(),
        detached: true,
        stdio: ["ignore", fd, fd],
      });
    } finally {
      closeSync(fd);
    }
    const row = child.pid === undefined ? undefined : processRow(child.pid);
    await once(child, "spawn");
    if (!row) throw new Error(`${program} is not in the process table`);
    const ended = (status: number | null, signal: string | null): void =>
      onEnd(signal ? `was killed by ${signal}` : `exited with status ${status ?? 0}`, status === 0);
    child.once("exit", ended).unref();
    this.#unwatch = () => child.off("exit", ended);
    return { boot: bootId(), pid: row.pid, startTicks: row.startTicks };
  }

  watch(monitor: Monitor, onEnd: (how: string, clean: boolean) => void): void {
    const timer = setInterval(() => {
      if (isAlive(monitor)) return;
      clearInterval(timer);
      onEnd("ended, with a status that the agent could not see", false);
    }, ADOPTED_POLL_MS);
    this.#unwatch = () => clearInterval(timer);
  }

  unwatch(): void {
    this.#unwatch?.();
  }

  async started(signal: AbortSignal): Promise<void> {
    const { program, earlyPidFile } = this.#runtime;
    const isRunning = async (): Promise<boolean> =>
      existsSync(this.#pidFile) && (!earlyPidFile || (await this.status()) === "running");
    await waitFor(`${program} to start the sandbox`, isRunning, signal);
  }

  /** Such as `running` or `paused`. Undefined if the runtime cannot say. */
  status(): Promise<string | undefined> {
    return runTool(this.#runtime.program, this.#args("state", this.#id))
      .then((json) => z.object({ status: z.string() }).parse(JSON.parse(json.toString())).status)
      .catch(() => undefined);
  }

  async pause(): Promise<void> {
    await runTool(this.#runtime.program, this.#args("pause", this.#id));
  }

  async resume(): Promise<void> {
    await runTool(this.#runtime.program, this.#args("resume", this.#id));
  }

  /** Frees the id of a sandbox that has ended. `runsc run` does that as it exits, but `runsc restore` does not. */
  async delete(): Promise<void> {
    await runTool(this.#runtime.program, this.#args("delete", "--force", this.#id));
  }

  /** Without `leaveRunning` it ends the sandbox, and may do so even if it fails. */
  async checkpoint(
    directory: string,
    advanced: () => void = () => undefined,
    { leaveRunning = false } = {},
  ): Promise<void> {
    const { program, checkpointFlags, repairsCheckpoints } = this.#runtime;
    const flags = [...checkpointFlags, ...(leaveRunning ? ["--leave-running"] : [])];
    const args = this.#args("checkpoint", ...flags, "--image-path", directory, this.#id);
    const unwatch = watchAdvance(() => sizesIn(directory), advanced);
    await runTool(program, args, { timeoutMs: CHECKPOINT_TIMEOUT_MS }).finally(unwatch);
    // A checkpoint that cannot be repaired, such as a newer runsc's, is still worth keeping.
    if (repairsCheckpoints) await repairCheckpoint(directory).catch(() => undefined);
  }

  /**
   * Starts the sandbox's end of the tunnel. It gets a session of its own, since runc would pass a terminal's
   * signals on.
   */
  spawnTunnel(sandbox: { interactive: boolean }): TunnelProcess {
    // The process is described in a file, since with flags it would inherit the workload's capabilities and
    // environment.
    const file = join(this.#directory, "exec.json");
    writeFileSync(file, JSON.stringify(tunnelProcess(sandbox)));
    return spawn(this.#runtime.program, this.#args("exec", "--process", file, this.#id), {
      env: toolEnvironment(),
      detached: true,
      stdio: ["pipe", "pipe", "ignore"],
    });
  }

  /** Has the sandbox's kernel hand outbound connections to the tunnel. */
  async redirect(sandbox: { interactive: boolean }): Promise<void> {
    const file = join(this.#directory, "redirect.json");
    writeFileSync(file, JSON.stringify(redirectProcess(sandbox)));
    const { program, rawSocketFlags } = this.#runtime;
    await runTool(program, this.#args(...rawSocketFlags, "exec", "--process", file, this.#id));
  }

  /**
   * Ends whatever a `runsc exec` started, be it this agent's, a dead agent's or an operator's. With one of those
   * alive a checkpoint succeeds, and cannot be restored. Such a process has no parent in the sandbox,
   * and its descendants share its pipes.
   */
  async endExecs(): Promise<void> {
    const { program } = this.#runtime;
    await waitFor("the processes of `runsc exec` to end", async () => {
      const table = (await runTool(program, this.#args("ps", this.#id))).toString();
      // In the order of the pids, so a parent comes before its children.
      const outsiders = new Set<string>();
      let execs = 0;
      for (const [, user, pid = "", parent = ""] of table.matchAll(/^(\d+) +(\d+) +(\d+) /gm)) {
        if (pid !== "1" && parent === "0") execs++;
        else if (!outsiders.has(parent) && Number(user) !== TUNNEL_USER) continue;
        outsiders.add(pid);
      }
      for (const pid of outsiders)
        await runTool(program, this.#args("kill", "--pid", pid, this.#id, "KILL")).catch(() => undefined);
      return execs === 0;
    });
  }

  get #pidFile(): string {
    return join(this.#directory, "pid");
  }

  #args(...words: string[]): string[] {
    return ["--root", join(this.#directory, "state"), ...this.#runtime.flags, ...words];
  }
}

async function sizesIn(directory: string): Promise<string> {
  const files = await Promise.all((await readdir(directory)).map((name) => stat(join(directory, name))));
  return files.map(({ size }) => size).join();
}
