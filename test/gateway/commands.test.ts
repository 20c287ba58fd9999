import { expect } from "vitest";
import { test, WORKLOAD } from "../agent/support.js";
import { runCli } from "../cli/run-cli.js";
import { authority, prepareSecure } from "../support/secure-berth.js";
import { callerOf, TO_A } from "./support.js";

async function printed(child, pattern: RegExp) {
  await expect.poll(child.output).toMatch(pattern);
  return pattern.exec(child.output())![1];
}

test("berth gateway and berth port-forward each wake an actor, and stop when asked", async ({
  berth,
  host,
}) => {
  await Promise.all([host.agent("w1"), host.actor("a", WORKLOAD)]);
  const forward = host.spawn(["port-forward", "a", ":8080"]);
  const gateway = host.spawn([
    "gateway",
    "--gateway-listen",
    "127.0.0.1:0",
    "--gateway-domain",
    "Apps.Test.",
  ]);
  const forwarded = callerOf(await printed(forward, /forwarding (\S+) to port 8080/));
  const proxied = callerOf(await printed(gateway, /"gateway":"(.*?)"/));
  await berth.suspend("a");
  expect(await forwarded.seen({}, "body")).toMatchObject({ body: "body" });
  await berth.suspend("a");
  expect(await proxied.seen({ host: "8080--a--default.apps.test" })).toMatchObject({ url: "/" });
  expect(await Promise.all([forward.kill("SIGINT"), gateway.kill("SIGTERM")])).toEqual([0, 0]);
});

test("a gateway inside a secure server speaks TLS, and shows that server each caller's token", async ({
  host,
}) => {
  const files = await prepareSecure();
  const server = host.spawn([
    "serve",
    ...["--listen", "--http-listen", "--gateway-listen"].flatMap((flag) => [flag, "127.0.0.1:0"]),
    ...["--tls-cert", files.path("server.crt"), "--tls-key", files.path("server.key")],
    ...["--policy", files.path("policy.yaml"), "--db", files.path("berth.db")],
  ]);
  const { call } = callerOf(await printed(server, /"gateway":"(.*?)"/), authority.cert);
  const statusAs = async (name) =>
    (await call("/", { ...TO_A, authorization: `Bearer secret-${name}` })).status;
  expect(await Promise.all(["nobody", "viewer", "admin"].map(statusAs))).toEqual([401, 403, 404]);
  expect(await server.kill("SIGTERM")).toBe(0);
});

test.for([
  ["gateway --token-file token", "no credential of its own"],
  ["gateway --server 127.1.test:1", "not sent in the clear"],
  ["gateway --gateway-domain *.example.com", "no scheme, port or *"],
  ["gateway --tls-cert only.crt", "go together"],
  ["port-forward a 80:70000", "from 1 to 65535"],
  ["port-forward a 0", "from 1 to 65535"],
])("%s is wrong usage", async ([line, message]) => {
  expect(await runCli(line)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});
