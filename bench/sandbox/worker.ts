import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  closeSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  realpathSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { present } from "../../src/model/refs.js";
import { removeScratchLast } from "../scratch.js";
import { BERTH_MAIN, berthNodeFlags, cleanEnvironment } from "../servers.js";
import { untilClear } from "../until.js";

const LOG_POLL_MS = 50;
const REMOVAL_POLL_MS = 10;
const SWEEP = fileURLToPath(new URL("./sweep.ts", import.meta.url));

export interface RealWorker {
  readonly pid: number;
  /** Holds the bundles of the agent's sandboxes. */
  readonly sandboxes: string;
  /** For other bundles, whose sandboxes are then removed with the agent's. */
  readonly spare: string;
  /** The directory of the one sandbox that runs. */
  readonly bundle: () => string;
  /** Waits until the agent has removed its last sandbox. */
  readonly untilEmpty: () => Promise<void>;
  readonly stop: () => Promise<void>;
}

/** Starts the built `berth agent`, with a worker named for its driver, and waits until it has registered. */
export async function startWorker(
  server: string,
  driver: string,
  images: string,
  moreFlags: string[] = [],
): Promise<RealWorker> {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "worker-")));
  const at = (path: string): string => join(directory, path);
  const [sandboxes, spare, log] = [at("data/sandboxes"), at("spare"), at("agent.log")];
  mkdirSync(spare);
  const flags = [
    ...["--server", server, "--create", "--name", driver, "--driver", driver],
    ...["--data-dir", at("data"), "--snapshot-dir", at("snapshots"), "--image-dir", images],
    ...["--snapshot-cache", "4Gi"],
    ...moreFlags,
  ];
  const output = openSync(log, "w");
  const child = spawn(process.execPath, [...berthNodeFlags, BERTH_MAIN, "agent", ...flags], {
    env: cleanEnvironment(),
    stdio: ["ignore", output, output],
  });
  closeSync(output);
  const exited = once(child, "exit");

  // Sandboxes outlive their agent, so an interrupted or failed run would leave them on the host.
  function sweep(): void {
    child.kill("SIGKILL");
    spawnSync(process.execPath, ["--import", "tsx", SWEEP, sandboxes, spare], { stdio: "inherit" });
  }
  process.on("exit", sweep);
  removeScratchLast();

  await untilClear(LOG_POLL_MS, () => {
    const said = readFileSync(log, "utf8").trim();
    if (child.exitCode !== null) throw new Error(`the ${driver} agent ended: ${said}`);
    return said.includes("registered with class")
      ? undefined
      : `the ${driver} agent did not register: ${said}`;
  });

  function bundle(): string {
    const [id = ""] = readdirSync(sandboxes);
    return join(sandboxes, id);
  }
  function untilEmpty(): Promise<void> {
    return untilClear(REMOVAL_POLL_MS, () =>
      readdirSync(sandboxes).length > 0 ? "a suspended actor's sandbox is still there" : undefined,
    );
  }
  async function stop(): Promise<void> {
    child.kill("SIGTERM");
    await exited;
    process.off("exit", sweep);
    sweep();
    if (child.exitCode !== 0) throw new Error(`the ${driver} agent did not stop cleanly`);
  }
  return { pid: present(child.pid), sandboxes, spare, bundle, untilEmpty, stop };
}
