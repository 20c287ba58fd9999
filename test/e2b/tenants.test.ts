import { readFileSync } from "node:fs";
import { Sandbox } from "e2b";
import { expect, inject } from "vitest";
import { createBerthClient } from "../../src/index.js";
import { test } from "../sandboxes/support.js";
import { authority, startSecure } from "../support/secure-berth.js";
import { berth, count, failure, output, startCounter, visit } from "./support.js";

test(
  "with a policy, a key reaches its own atespace alone, within its role and quota",
  { timeout: 120_000 },
  async ({ host }) => {
    const secure = await startSecure();
    const token = async (line: string) =>
      (await berth(`token create ${line} --policy ${secure.path("keys.yaml")}`)).trim();
    secure.write({ "keys.yaml": readFileSync(secure.path("policy.yaml"), "utf8") });
    const own = await token("own --e2b -a team-a");
    const rival = await token("other --e2b -a team-b");
    const viewer = await token("reader --e2b --role viewer -a team-a");
    await token(`gateway --role editor -a * --out ${secure.path("gateway.token")}`);
    expect(own).toMatch(/^e2b_[0-9a-f]{64}$/);
    await secure.reload({ "policy.yaml": readFileSync(secure.path("keys.yaml"), "utf8") });

    const { cert, key } = await authority.client("spiffe://berth/node/n1");
    secure.write({ "node.crt": cert, "node.key": key });
    await secure.admin.control.createWorker({ worker: { metadata: { name: "w1" }, nodeName: "n1" } });
    const server = { BERTH_SERVER: secure.address("grpc"), BERTH_CA: secure.path("ca.crt") };
    const node = { BERTH_CERT: secure.path("node.crt"), BERTH_KEY: secure.path("node.key") };
    await host.agent("w1", "gvisor", { ...server, ...node, BERTH_IMAGE_DIR: inject("dev").images });
    await Promise.all(["team-a", "team-b"].map((name) => secure.admin.atespace(name)));
    await secure.admin.runnableTemplate("team-a/base", {
      interactive: true,
      sandboxConfig: { sandboxClass: "gvisor" },
      containers: [{ name: "main", image: "oci:python" }],
    });
    const { quotas } = createBerthClient({
      server: server.BERTH_SERVER,
      ca: server.BERTH_CA,
      token: "secret-admin",
    });
    await quotas.setQuota({ quota: { metadata: { name: "team-a" }, running: 1 } });

    async function startGateway(...flags: string[]) {
      const gateway = host.cli(["gateway", "--gateway-listen", "127.0.0.1:0", ...flags], server);
      await expect.poll(gateway.output).toContain("gateway listening");
      const url = `http://${/"gateway":"([^"]+)"/.exec(gateway.output())![1]}`;
      return { apiUrl: url, sandboxUrl: url };
    }
    const withToken = ["--e2b-token-file", secure.path("gateway.token")];
    const [first, second, lacking] = await Promise.all([
      startGateway(...withToken),
      startGateway(...withToken),
      startGateway(),
    ]);
    const as = (apiKey: string) => ({ ...first, apiKey });

    // The key's calls go to one gateway and the sandbox's to another, which has never heard of it.
    const sandbox = await Sandbox.create({ ...as(own), sandboxUrl: second.sandboxUrl });
    const { sandboxId } = sandbox;
    expect(await output(sandbox, "echo $BERTH_ATESPACE")).toBe("team-a");
    await startCounter(sandbox);
    expect(await count(sandbox)).toBe(1);
    const signed = new URL(await sandbox.downloadUrl("/www/ready"));
    expect((await visit(sandbox, 49983, signed.pathname + signed.search)).body).toBe("1");

    expect(await failure(Sandbox.create(as("e2b_0123")))).toMatch(/^AuthenticationError/);
    expect(await failure(Sandbox.create(as(own)))).toMatch(/^RateLimitError.*quota/);
    expect(await failure(sandbox.fork())).toMatch(/^RateLimitError/);
    expect(await failure(Sandbox.create({ ...lacking, apiKey: own }))).toContain("needs --e2b-token-file");
    expect(await failure(Sandbox.create(as(rival)))).toContain("team-b has no template");
    expect(await failure(Sandbox.connect(sandboxId, as(rival)))).toMatch(/^SandboxNotFoundError/);
    expect([await Sandbox.kill(sandboxId, as(rival)), await Sandbox.list(as(rival)).nextItems()]).toEqual([
      false,
      [],
    ]);
    expect(await Sandbox.list(as(viewer)).nextItems()).toMatchObject([{ sandboxId }]);
    expect(await failure(Sandbox.connect(sandboxId, { ...as(viewer), timeoutMs: 1000 }))).toMatch(
      /403: .*lacks the role editor/,
    );
    const forged = new Sandbox({
      ...as(own),
      sandboxId,
      envdVersion: "0.6.4",
      envdAccessToken: "0".repeat(64),
    });
    expect(await failure(forged.commands.run("true"))).toMatch(/^AuthenticationError/);
    expect(await sandbox.kill()).toBe(true);
  },
);
