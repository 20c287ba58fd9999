import { expect, onTestFinished, vi } from "vitest";
import { ENTRANCE_AGE_MS_MAX } from "../../src/gateway/routes.js";
import { createBerthClient } from "../../src/index.js";
import { test, WORKLOAD } from "../agent/support.js";
import { ref } from "../support/driver.js";
import { authority, BINDINGS, sha256, startSecure } from "../support/secure-berth.js";
import { gatewayOf } from "./support.js";

test("with a policy, a caller needs the editor role or a public port, and loses either in time", async ({
  host,
}) => {
  const tokens = ["admin", "viewer", "editor"].map((name) => ({ name, sha256: sha256(`secret-${name}`) }));
  const editor = { role: "editor", subjects: ["token:editor"], atespaces: ["team-a"] };
  const secure = await startSecure({ tokens, bindings: [...BINDINGS, editor] });
  function clientWith(credentials = {}) {
    const client = createBerthClient({
      server: secure.address("grpc"),
      ca: secure.path("ca.crt"),
      ...credentials,
    });
    onTestFinished(() => client.close());
    return client;
  }
  const { cert, key } = await authority.client("spiffe://berth/node/n1");
  secure.write({ "node.crt": cert, "node.key": key });
  await secure.admin.control.createWorker({ worker: { metadata: { name: "w1" }, nodeName: "n1" } });
  const client = clientWith({ cert: secure.path("node.crt"), key: secure.path("node.key") });
  const agent = await host.agent("w1", "registered", { client });
  await secure.admin.atespace("team-a");
  await secure.admin.runnableTemplate("team-a/web", {
    sandboxConfig: { sandboxClass: "process" },
    containers: [{ name: "app", ...WORKLOAD }],
  });
  await secure.admin.actor("team-a/a", { template: "team-a/web" });
  const { settings } = clientWith({ token: "secret-admin" });
  const configure = (changes) => settings.configureActor({ actor: ref("team-a/a"), settings: changes });
  const gateway = await gatewayOf(clientWith());
  async function statusAs(name?: string) {
    const credential = name && { authorization: `Bearer secret-${name}` };
    const { status, body } = await gateway.call("/", { host: "8080--a--team-a.localhost", ...credential });
    expect(body).not.toContain("secret-");
    return status;
  }

  expect(await secure.audited(() => statusAs("editor"))).toMatchObject([
    { who: "token:editor", outcome: "OK" },
  ]);
  expect(await Promise.all(["editor", "viewer", "nobody", undefined].map(statusAs))).toEqual([
    200, 403, 401, 404,
  ]);
  await configure({ publicPorts: [8080] });
  expect(await statusAs()).toBe(200);

  await Promise.all([configure({ removePublicPorts: [8080] }), secure.setPolicy({ tokens })]);
  // Each route now has a pooled connection, which must not outlast the right to use it.
  await Promise.all(["editor", undefined].map(statusAs));
  const now = performance.now.bind(performance);
  const later = vi.spyOn(performance, "now").mockImplementation(() => now() + ENTRANCE_AGE_MS_MAX);
  onTestFinished(() => later.mockRestore());
  expect(await Promise.all(["editor", undefined].map(statusAs))).toEqual([403, 404]);
  await agent.stop();
});
