import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { TestProject } from "vitest/node";
import { removeTree } from "../../src/agent/host/files.js";
import { waitFor } from "../../src/agent/host/run-tool.js";
import { buildBaseImage } from "./image.js";
import { startUpstream } from "./upstream.js";

const MAIN = join(import.meta.dirname, "../../dist/src/cli/main.js");
const SWEEP = join(import.meta.dirname, "../../bench/sandbox/sweep.ts");

declare module "vitest" {
  interface ProvidedContext {
    /** `variables` are those that `berth dev` says to export. */
    dev: { images: string; variables: Record<string, string> };
  }
}

/** Vitest's global set-up: one `berth dev` for the whole run. */
export async function setup(project: TestProject) {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "berth-e2b-")));
  const images = join(directory, "images");
  mkdirSync(images);
  buildBaseImage(images);
  execFileSync("git", [
    "init",
    "--quiet",
    "--bare",
    "--initial-branch=main",
    join(directory, "git/private.git"),
  ]);
  const upstream = await startUpstream(join(directory, "git"));
  const flags = [
    ...["--listen", "--http-listen", "--gateway-listen"].flatMap((flag) => [flag, "127.0.0.1:0"]),
    ...["--data-dir", join(directory, "data"), "--image-dir", images, "--base-image", "oci:python"],
    ...["--egress-route", upstream.routes],
  ];
  const dev = spawn(process.execPath, [MAIN, "dev", ...flags], {
    env: { PATH: process.env.PATH },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(dev, "exit");
  let output = "";
  dev.stdout.on("data", (text) => (output += text));
  await waitFor("berth dev to start", () => {
    if (dev.exitCode !== null) throw new Error(`berth dev has ended: ${output}`);
    return output.includes("Ctrl-C");
  });
  const variables = Object.fromEntries(
    Array.from(output.matchAll(/export (\w+)=(\S+)/g), (match) => match.slice(1)),
  );
  // The first sandbox unpacks the image and copies the guest, which no test should have to wait for.
  await promisify(execFile)(process.execPath, [
    MAIN,
    "run",
    "--server",
    variables.BERTH_SERVER,
    "oci:python",
    "--",
    "true",
  ]);
  project.provide("dev", { images, variables });

  return async () => {
    // Asked to stop, it would first save every sandbox that a failed test has left.
    dev.kill("SIGKILL");
    await exited;
    execFileSync(process.execPath, ["--import", "tsx", SWEEP, join(directory, "data/worker/sandboxes")]);
    upstream.close();
    await removeTree(directory);
  };
}
