import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parsePolicy } from "../../src/server/auth/policy.js";
import { LIMITS } from "../../src/server/config.js";
import { MAIN } from "../support/serve.js";
import { codeBlock, read } from "./pages.js";

const PAGE = "docs/security.md";

/** One shell that stops at a failure, as a reader would. Its process group is killed when the test ends. */
function openShell() {
  const cwd = mkdtempSync(join(tmpdir(), "berth-security-"));
  const env = { PATH: process.env.PATH, BERTH_LISTEN: "127.0.0.1:0", BERTH_HTTP_LISTEN: "127.0.0.1:0" };
  const child = spawn("sh", ["-e"], { cwd, env, detached: true });
  const closed = once(child, "close");
  const seen = { stdout: "", stderr: "" };
  child.stdout.on("data", (text) => (seen.stdout += text));
  child.stderr.on("data", (text) => (seen.stderr += text));
  onTestFinished(async () => {
    if (!child.stdout.closed) process.kill(-child.pid!, "SIGKILL");
    await closed;
    rmSync(cwd, { recursive: true });
  });
  child.stdin.write(`berth() { "${process.execPath}" "${MAIN}" "$@"; }\n`);
  return {
    async run(script: string) {
      seen.stdout = "";
      child.stdin.write(`${script}\necho FINISHED\n`);
      await expect
        .poll(() => child.exitCode !== null || seen.stdout.endsWith("FINISHED\n"), { timeout: 60_000 })
        .toBe(true);
      expect(child.exitCode, seen.stderr).toBeNull();
      return seen.stdout.slice(0, -"FINISHED\n".length);
    },
    async logged(message: string) {
      const find = () => new RegExp(`^.*"msg":"${message}".*\n`, "m").exec(seen.stderr)?.[0];
      await expect.poll(find).toBeDefined();
      return JSON.parse(find()!);
    },
  };
}

test("the page's commands set up a secure server, which passes the image's health check", async () => {
  const [issue, serve, use, health, ...others] = read(PAGE).match(/(?<=^```sh\n)[^`]*/gm)!;
  expect(others).toEqual([]);
  const shell = openShell();
  await shell.run(issue + serve);
  const { grpc, http } = await shell.logged("listening");
  await shell.run(`export BERTH_SERVER=${grpc}\n${use}`);
  await shell.logged("policy reloaded");

  const lines = codeBlock(PAGE, "console").split(/(?<=\n)/);
  const commands = lines.filter((line) => line.startsWith("$ "));
  expect(await shell.run(commands.map((line) => `${line.slice(2, -1)} 2>&1 || true`).join("\n"))).toBe(
    lines.filter((line) => !commands.includes(line)).join(""),
  );
  expect(JSON.parse(await shell.run(health.replace("127.0.0.1:7481", http)))).toMatchObject({
    status: "ok",
    agents_attached: 1,
  });

  const [, , check] = JSON.parse(/^ +CMD (.*)/m.exec(read("Dockerfile"))![1]);
  expect(await shell.run(`BERTH_HTTP_LISTEN=${http} node <<'JS'\n${check}\nJS\necho $?`)).toBe("0\n");
}, 120_000);

test("the page's policy is valid", () => {
  expect(parsePolicy(PAGE, codeBlock(PAGE, "yaml")).limits.calls_per_second).toBe(5000);
});

test("the page gives the server's limits", () => {
  const table = read(PAGE).split("## Limits")[1];
  const listed = Array.from(table.matchAll(/^\|.*?\| ([\d,]+) (\w*)/gm), ([, amount, unit]) => {
    return Number(amount.replace(",", "")) * ({ MiB: 2 ** 20, s: 1000, minutes: 60_000 }[unit] ?? 1);
  });
  // Health watches have a row of their own, and share that limit.
  expect(listed.sort()).toEqual([...Object.values(LIMITS), LIMITS.streamsPerCaller].sort());
});
