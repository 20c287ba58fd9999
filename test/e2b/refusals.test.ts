import { Sandbox, type SandboxOpts, Secret, Template, Volume } from "e2b";
import { expect, test } from "vitest";
import { callerOf } from "../gateway/support.js";
import { berth, failure, template, VARIABLES } from "./support.js";

const gateway = callerOf(new URL(VARIABLES.E2B_API_URL).host);
const KEY = { "x-api-key": "any" };

test.for<[SandboxOpts, RegExp]>([
  [{ template: "absent" }, /^SandboxError: 404: .*berth create template/],
  [{ template: "team/name:v1" }, /^SandboxError: 404/],
  [{ volumeMounts: { "/data": "v" } }, /501: Berth does not serve volumeMounts/],
  [{ template: "base", mcp: { duckduckgo: {} } }, /501: Berth does not serve mcp/],
  [{ iam: { tokens: { a: { audience: "a", tokenType: "JWT-SVID" } } } }, /501: .*berth create secret/],
  [
    { network: { rules: { "web.test": [{ transform: { headers: { a: "b" } } }] } } },
    /501: .*berth create secret/,
  ],
  [{ network: { allowOut: ["192.0.2.0/24"] } }, /501: .*192.0.2.0\/24.*allow a name/],
  [{ network: { denyOut: ["web.test"] } }, /501: .*allowOut/],
  [{ network: { egressProxy: { address: "web.test:1080" } } }, /501: .*--egress-route/],
  [{ network: { maskRequestHost: "localhost" } }, /501: .*maskRequestHost/],
  [{ network: { httpsPorts: [3000] } }, /501: .*port-forward/],
  [{ network: { allowOut: ["no name"] } }, /400: .*must be a name/],
  [{ envs: { "A=B": "c" } }, /400: .*env/],
  [{ metadata: { refused: "yes", big: "x".repeat(40_000) } }, /400: .*32768 bytes/],
  [{ timeoutMs: -5000 }, /400: timeout/],
])("a create is refused, and leaves nothing behind: %#", async ([options, expected]) => {
  const metadata = { refused: "yes" };
  expect(await failure(Sandbox.create({ metadata, ...options }))).toMatch(expected);
  expect(await Sandbox.list({ query: { metadata } }).nextItems()).toEqual([]);
});

test("a template that cannot run or has no room says why, and leaves nothing behind", async () => {
  await berth("create template plain --sandbox-class gvisor --image oci:python");
  expect(await failure(Sandbox.create("plain"))).toMatch(/400: .*--interactive/);
  expect(await failure(Sandbox.create(await template("huge", "--memory 1000Ti"), { retries: 0 }))).toMatch(
    /^ServiceBusyError.*0 of 1 workers/,
  );
  expect(await failure(Sandbox.create(await template("broken", "", "oci:absent")))).toMatch(
    /^SandboxError: 500: .*absent/,
  );
  for (const name of ["huge", "broken"])
    expect(await Sandbox.list({ query: { template: name } }).nextItems()).toEqual([]);
});

test("builds, volumes and secrets name Berth's way", async () => {
  expect(await failure(Template.build(Template().fromImage("python"), "built"))).toMatch(
    /^BuildError.*berth create template/,
  );
  expect(await failure(Template.removeTags("base", ["v1"]))).toContain(
    "does not serve template builds and their tags",
  );
  expect(await failure(Volume.create("v"))).toMatch(/^VolumeError.*does not serve volumes/);
  expect(await failure(Secret.list().nextItems())).toContain("berth create secret");
  expect(await failure(Sandbox.deleteSnapshot("base"))).toContain("berth delete template base");
  expect([await Template.exists("base"), await Template.exists("absent")]).toEqual([true, false]);
});

test("an actor that the SDK did not make is out of its reach", async () => {
  await berth("create actor other --template base");
  expect(await failure(Sandbox.connect("other--default"))).toMatch(/^SandboxNotFoundError/);
  expect(await Sandbox.kill("other--default")).toBe(false);
  expect(await berth("get actor other")).toContain("SUSPENDED");
});

test.for<[string, object, string, number]>([
  ["an unknown option", KEY, '{"templateID":"base","novel":1}', 400],
  ["broken JSON", KEY, "{", 400],
  ["a huge body", KEY, " ".repeat(2 ** 20 + 1), 413],
  ["a web page", { ...KEY, origin: "http://page.test" }, '{"templateID":"base"}', 403],
  ["another host name", { ...KEY, host: "page.test" }, '{"templateID":"base"}', 403],
])("%s is refused", async ([, headers, body, code]) => {
  const answer = await gateway.call("/v2/sandboxes", { connection: "keep-alive", ...headers }, body);
  expect([answer.status, JSON.parse(answer.body).code]).toEqual([code, code]);
});
