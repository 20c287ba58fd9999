import dns from "node:dns/promises";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, vi } from "vitest";
import { startSecure } from "../support/secure-berth.js";
import { printed, runCli, test } from "./run-cli.js";

async function secureProbe() {
  const berth = await startSecure();
  berth.write({ admin: "secret-admin", viewer: "secret-viewer", stranger: "unknown" });
  const url = `https://${berth.address("http")}`;
  const base = `probe --url ${url} --server ${berth.address("grpc")}`;
  const probe = (token: string, more = "") =>
    runCli(`${base} --ca ${berth.path("ca.crt")} --token-file ${berth.path(token)} ${more}`);
  return { berth, base, probe, health: `health ${url}/admin/healthz` };
}

/** An HTTP port that gives one answer to everything, or with no status, none. */
async function standIn(status?: number, body = "") {
  const seen: unknown[] = [];
  const server = createServer((request, response) => {
    seen.push(request.url);
    if (status) response.writeHead(status).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, seen };
}

/** No test asks a real name server. */
function stubLookups() {
  const lookup = vi.spyOn(dns, "lookup");
  onTestFinished(() => lookup.mockRestore());
  return lookup;
}

const noSuchName = Object.assign(new Error("getaddrinfo ENOTFOUND"), { code: "ENOTFOUND" });

test("a secured server with a working pool passes each step", async () => {
  const { berth, probe, health } = await secureProbe();
  await berth.admin.worker("w1", { pool: "general" });
  await (await berth.as("node/w1")).register("w1");
  expect(await probe("admin", "--pool default/general")).toEqual(
    printed(
      "ok: resolve 127.0.0.1: 127.0.0.1",
      `ok: ${health}: status 200`,
      `ok: workers ${berth.address("grpc")}: 1 listed`,
      "ok: pool default/general: 1 created, 1 registered, 1 of those ACTIVE",
    ),
  );
});

test("a wrong token, role or authority, or a policy that is not in force, fails the health step at once", async () => {
  const { berth, base, probe, health } = await secureProbe();
  const failure = (why: string) => ({
    code: 1,
    stderr: expect.stringMatching(`^error: ${health}: ${why}.*\n$`),
  });
  expect(await probe("stranger")).toMatchObject(failure("status 401"));
  expect(await probe("viewer")).toMatchObject(failure("status 403"));
  expect(await runCli(`${base} --tls`)).toMatchObject(failure("the server's certificate is from an unknown"));
  await berth.reload({ "policy.yaml": "bindings: 7" });
  expect(await probe("admin")).toMatchObject(failure("status 200, but a changed file is not in force"));
});

test("every pool without a registered, ACTIVE worker is named", async ({ berth, cli }) => {
  await berth.worker("w1", { pool: "unregistered" });
  await berth.registeredWorker("w2", { pool: "drained" });
  await berth.control.drainWorker({ worker: { name: "w2" } });
  await berth.registeredWorker("w3", { pool: "good" });
  const pools = "--pool default/unregistered --pool default/drained --pool other/good --pool default/good";
  const { code, stdout, stderr } = await cli(`probe --url http://${berth.httpAddress} ${pools}`);
  expect(code).toBe(1);
  expect(stdout).toContain("ok: pool default/good");
  expect(stderr.trimEnd().split("\n")).toEqual([
    "error: pool default/unregistered: no registered worker is ACTIVE (1 created, 0 registered, 0 of those ACTIVE)",
    "error: pool default/drained: no registered worker is ACTIVE (1 created, 1 registered, 0 of those ACTIVE)",
    "error: pool other/good: no registered worker is ACTIVE (0 created, 0 registered, 0 of those ACTIVE)",
  ]);
});

test.for([
  [503, '{"status":"stopping"}'],
  [200, "<h1>Some other service</h1>"],
] as const)("the answer %i %s is not asked for twice", async ([status, body], { cli }) => {
  const { url, seen } = await standIn(status, body);
  expect(await cli(`probe --url ${url}`)).toMatchObject({
    code: 1,
    stderr: `error: health ${url}/admin/healthz: status ${status}: ${body}\n`,
  });
  expect(seen).toEqual(["/admin/healthz"]);
});

test("a name and a server that appear late are waited for", async ({ berth, start }) => {
  stubLookups()
    .mockRejectedValueOnce(noSuchName)
    .mockResolvedValue([{ address: "::1", family: 6 }] as never);
  await berth.stop();
  const probe = start(`probe --url http://${berth.httpAddress}`);
  await probe.shows("ECONNREFUSED; trying again");
  await berth.restartInPlace();
  expect(await probe.done).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("ok: resolve 127.0.0.1: ::1\n"),
    stderr: expect.stringContaining("resolve 127.0.0.1: ENOTFOUND; trying again"),
  });
});

test("the timeout ends the wait for a name, an answer or the gRPC port", async ({ berth, cli }) => {
  const lastLine = async (url: string) => {
    const { code, stderr } = await cli(`probe --url ${url} --timeout 500ms`);
    expect(code).toBe(1);
    return stderr.trimEnd().split("\n").at(-1);
  };
  const [silent, healthy] = await Promise.all([standIn(), standIn(200, '{"status":"ok"}')]);
  await berth.stop();
  expect(await Promise.all([lastLine(silent.url), lastLine(healthy.url)])).toEqual([
    `error: health ${silent.url}/admin/healthz: ETIMEDOUT; gave up after 0.5s`,
    `error: workers ${berth.grpcAddress}: ECONNREFUSED; gave up after 0.5s`,
  ]);
  stubLookups().mockRejectedValue(noSuchName);
  expect(await lastLine("https://berth.invalid:7481")).toBe(
    "error: resolve berth.invalid: ENOTFOUND; gave up after 0.5s",
  );
});

test.for([
  ["--url berth:7481", "Write https://NAME:PORT"],
  ["--url https://127.0.0.1:7481/healthz", "with no path"],
  ["--url https://127.0.0.1:7481 --pool general", "Write NAMESPACE/NAME"],
])("probe %s is wrong usage", async ([flags, advice]) => {
  expect(await runCli(`probe ${flags}`)).toMatchObject({ code: 2, stderr: expect.stringContaining(advice) });
});
