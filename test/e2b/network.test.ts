import { ALL_TRAFFIC, Sandbox } from "e2b";
import { expect, test } from "vitest";
import { count, create, output, startCounter, template, visit } from "./support.js";

const REACH =
  "for name in web other; do wget -qO /dev/null http://$name.test/ 2>/dev/null && echo $name; done; true";
const ECHO_SERVER = String.raw`
import socket
caller, _ = socket.create_server(("127.0.0.1", 3000)).accept()
caller.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + caller.recv(65536))`;
const reached = (sandbox: Sandbox) => output(sandbox, REACH);

test("a sandbox reaches every name, until its rules are changed", async () => {
  const sandbox = await create();
  expect([await reached(sandbox), (await sandbox.getInfo()).allowInternetAccess]).toEqual([
    "web\nother",
    true,
  ]);
  await sandbox.updateNetwork({ allowOut: ["Web.test"], denyOut: ({ allTraffic }) => [allTraffic] });
  await expect.poll(() => reached(sandbox)).toBe("web");
  expect((await sandbox.getInfo()).network).toMatchObject({ allowOut: ["web.test"], denyOut: [ALL_TRAFFIC] });
  await Sandbox.updateNetwork(sandbox.sandboxId, { allowInternetAccess: false });
  await expect.poll(() => reached(sandbox)).toBe("");
  await sandbox.updateNetwork({});
  await expect.poll(() => reached(sandbox)).toBe("web\nother");
});

test("the default is every name unless the template has rules, and a create can close it", async () => {
  const sandboxes = await Promise.all([
    template("unruled").then((name) => create({ template: name })),
    template("narrow", "--allow other.test").then((name) =>
      create({ template: name, allowInternetAccess: true }),
    ),
    create({ allowInternetAccess: false }),
  ]);
  expect(await Promise.all(sandboxes.map(reached))).toEqual(["web\nother", "other", ""]);
});

test("a port is public unless the sandbox wants a token, and the guest's port never is", async () => {
  const [open, closed] = await Promise.all([create(), create({ network: { allowPublicTraffic: false } })]);
  await Promise.all([open, closed].map((sandbox) => startCounter(sandbox)));
  const statusWith = async (token?: string) =>
    (await visit(closed, 8080, "/ready", token ? { "e2b-traffic-access-token": token } : {})).status;
  expect([await count(open), open.trafficAccessToken]).toEqual([1, undefined]);
  expect(await Promise.all([closed.trafficAccessToken, "wrong", undefined].map(statusWith))).toEqual([
    200, 401, 403,
  ]);
  expect((await visit(open, 9999, "/")).status).toBe(502);
  expect(
    (await visit(closed, 49983, "/health", { "x-access-token": closed.trafficAccessToken })).status,
  ).toBe(401);

  await open.files.write("echo.py", ECHO_SERVER);
  await open.commands.run("python3 echo.py", { background: true });
  await expect
    .poll(async () => (await visit(open, 3000, "/", { authorization: "Bearer for-the-workload" })).body)
    .toContain("authorization: Bearer for-the-workload");
});
