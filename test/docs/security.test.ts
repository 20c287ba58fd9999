import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parsePolicy } from "../../src/server/auth/policy.js";
import { LIMITS } from "../../src/server/config.js";
import { codeBlock, read } from "./pages.js";
import { openShell } from "./shell.js";

const PAGE = "docs/security.md";

test("the page's commands set up a secure server, which passes the image's health check", async () => {
  const [issue, serve, use, health, ...others] = read(PAGE).match(/(?<=^```sh\n)[^`]*/gm)!;
  expect(others).toEqual([]);
  const cwd = mkdtempSync(join(tmpdir(), "berth-security-"));
  const env = { PATH: process.env.PATH, BERTH_LISTEN: "127.0.0.1:0", BERTH_HTTP_LISTEN: "127.0.0.1:0" };
  const shell = openShell({ cwd, env });
  onTestFinished(() => shell.close().then(() => rmSync(cwd, { recursive: true })));
  await shell.run(issue + serve);
  const { grpc, http } = await shell.logged("listening");
  await shell.run(`export BERTH_SERVER=${grpc}\n${use}`);
  await shell.logged("policy reloaded");

  await shell.replay(codeBlock(PAGE, "console"));
  expect(JSON.parse(await shell.run(health.replace("127.0.0.1:7481", http)))).toMatchObject({
    status: "ok",
    agents_attached: 1,
  });

  const [, , check] = JSON.parse(/^ +CMD (.*)/m.exec(read("Dockerfile"))![1]);
  expect(await shell.run(`BERTH_HTTP_LISTEN=${http} node <<'JS'\n${check}\nJS\necho $?`)).toBe("0\n");
}, 120_000);

test("the page's policy is valid, and its limits are the defaults", () => {
  expect(parsePolicy(PAGE, codeBlock(PAGE, "yaml")).limits).toEqual({
    calls_per_second: LIMITS.callsPerSecond,
    streams_per_caller: LIMITS.streamsPerCaller,
    streams_per_connection: LIMITS.streamsPerConnection,
  });
});
