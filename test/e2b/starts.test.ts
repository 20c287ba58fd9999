import { Sandbox } from "e2b";
import { expect, test } from "vitest";
import { createBerthClient, GoldenSnapshotMode } from "../../src/index.js";
import { ref } from "../support/driver.js";
import { actorOf, berth, create, output, template, VARIABLES } from "./support.js";

const { control, warmPools } = createBerthClient({ server: VARIABLES.BERTH_SERVER });
const OWN = { metadata: { who: "me" }, envs: { WHO: "me" } };
/** A sandbox may take long to start on a busy machine. */
const SLOW_START = { interval: 200, timeout: 50_000 };

test("a create takes a warm pool's member, which gets its own metadata, variables and rules", async () => {
  await berth(`create warmpool pool --template ${await template("pooled")} --size 1`);
  await expect
    .poll(
      async () => (await warmPools.getWarmPool({ warmPool: ref("pool") })).warmPool!.status!.ready,
      SLOW_START,
    )
    .toBe(1);
  const members = (await control.listActors({})).actors.filter(({ status }) => status!.warmPool);
  expect(await Sandbox.list({ query: { template: "pooled" } }).nextItems()).toEqual([]);

  const sandbox = await create({ template: "pooled", ...OWN, network: { allowOut: ["web.test"] } });
  expect(actorOf(sandbox)).toBe(members[0].metadata!.name);
  expect(await output(sandbox, "echo $WHO $(wget -qO- http://web.test/)")).toBe("me hello from web.test");
  expect((await sandbox.getInfo()).metadata).toEqual(OWN.metadata);
  await berth("delete warmpool pool");
});

test("a create that closes the network takes no member, since that one's is open", async () => {
  await berth(`create warmpool open --template ${await template("open", "--allow web.test")} --size 1`);
  await expect
    .poll(
      async () => (await warmPools.getWarmPool({ warmPool: ref("open") })).warmPool!.status!.ready,
      SLOW_START,
    )
    .toBe(1);
  const closed = await create({ template: "open", allowInternetAccess: false });
  expect(actorOf(closed)).toMatch(/^e2b-/);
  expect(await output(closed, "wget -qO- http://web.test/ || echo refused")).toBe("refused");
  expect(actorOf(await create({ template: "open" }))).toMatch(/^open-/);
  await berth("delete warmpool open");
});

test("a create takes the golden snapshot, even with variables and an entrypoint", async () => {
  const command = ["sh", "-c", "head -c 16 /dev/urandom | base64 >/boot-id; exec counter"];
  await control.createActorTemplate({
    actorTemplate: {
      metadata: ref("golden"),
      interactive: true,
      sandboxConfig: { sandboxClass: "gvisor" },
      snapshotConfig: { goldenSnapshotConfig: { mode: GoldenSnapshotMode.ENABLED } },
      containers: [
        {
          name: "main",
          image: "oci:python",
          command,
          wakeupProbe: { httpGet: { path: "/ready", port: 8080 } },
        },
      ],
    },
  });
  const goldenTag = async () =>
    (await control.getActorTemplate({ actorTemplate: ref("golden") })).status?.goldenSnapshotStatus
      ?.goldenTag;
  await expect.poll(goldenTag, SLOW_START).toBeDefined();

  const [plain, own] = await Promise.all([
    create({ template: "golden" }),
    create({ template: "golden", ...OWN }),
  ]);
  expect(await output(own, "echo $WHO $(cat /boot-id)")).toBe(`me ${await output(plain, "cat /boot-id")}`);
  expect((await own.getInfo()).metadata).toEqual(OWN.metadata);
  expect(await Sandbox.listSnapshots({ name: (await goldenTag())!.name }).nextItems()).toEqual([]);
});
