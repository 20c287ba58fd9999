import { expect } from "vitest";
import { ActorMetadataField, GoldenSnapshotMode, SnapshotFidelity } from "../../src/index.js";
import { test } from "../support/berth.js";
import { ref, resources } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const precondition = (reason, subject) => ({
  code: "FailedPrecondition",
  reason,
  message: expect.stringContaining(subject),
});

test("the atespace `default` exists from the first start, and is made only once", async ({ berth }) => {
  const { atespaces } = await berth.control.listAtespaces({});
  expect(atespaces).toMatchObject([{ metadata: { name: "default", version: 1n } }]);
  await berth.restart();
  expect((await berth.control.listAtespaces({})).atespaces).toEqual(atespaces);
});

test("a template's probe and fidelity get their defaults, and its status is ignored", async ({ berth }) => {
  const template = await berth.control.createActorTemplate({
    actorTemplate: {
      metadata: ref("web"),
      sandboxConfig: { sandboxClass: "gvisor" },
      containers: [{ name: "app", image: "app:latest", wakeupProbe: { httpGet: { port: 80 } } }],
      status: { goldenSnapshotStatus: { errorMessage: "forged" } },
    },
  });
  expect(template.containers[0].wakeupProbe).toMatchObject({
    httpGet: { path: "/", port: 80 },
    timeoutSeconds: 30,
  });
  expect(template.snapshotConfig.preferredFidelity).toBe(SnapshotFidelity.MEMORY);
  expect(template.status?.goldenSnapshotStatus).toBeUndefined();
});

test("a template is stored whole", async ({ berth }) => {
  const actorTemplate = {
    metadata: ref("web"),
    workerSelector: { matchLabels: { tier: "a" } },
    sandboxConfig: { sandboxClass: "gvisor", configName: "strict" },
    resources: resources({ cpu: "500m", memory: "1Gi" }),
    snapshotConfig: {
      storageLocation: "s3://bucket/prefix",
      preferredFidelity: SnapshotFidelity.VOLUMES,
      goldenSnapshotConfig: { mode: GoldenSnapshotMode.DISABLED },
    },
    containers: [
      {
        name: "app",
        image: "example.com/app:1",
        command: ["sh", "-c"],
        args: ["echo 'größe' \"$HOME\"\n", ""],
        env: [{ name: "GREETING", value: "こんにちは" }],
        wakeupProbe: { httpGet: { path: "/ready", port: 8080 }, timeoutSeconds: 5 },
        volumeMounts: [{ name: "data", mountPath: "/var/data" }],
        securityContext: { capabilities: { add: ["NET_ADMIN"], drop: ["ALL"] } },
        resources: resources({ cpu: "250m" }),
      },
    ],
    volumes: [
      { name: "data", durableDir: {} },
      { name: "disk", externalVolumeTemplate: { capacity: "10Gi", storageClassName: "fast" } },
      { name: "tools", image: { reference: "example.com/tools:2" } },
      {
        name: "info",
        systemInfo: {
          dataSources: [
            { actorMetadata: { items: [{ field: ActorMetadataField.UID, path: "uid" }] } },
            { trustBundle: { names: ["roots"], path: "ca.pem" } },
          ],
        },
      },
    ],
  };
  await berth.control.createActorTemplate({ actorTemplate });
  await berth.restart();
  expect(await berth.control.getActorTemplate({ actorTemplate: ref("web") })).toMatchObject(actorTemplate);
});

test("nothing is created in a missing atespace, or from a missing template", async ({ berth }) => {
  await berth.template();
  await berth.withoutWrites(async () => {
    expect(await refusal(berth.template("ghost/web"))).toMatchObject(
      precondition("ATESPACE_MISSING", "ghost"),
    );
    expect(await refusal(berth.actor("ghost/a1"))).toMatchObject(precondition("ATESPACE_MISSING", "ghost"));
    expect(await refusal(berth.actor("a1", { template: "ghost" }))).toMatchObject(
      precondition("TEMPLATE_MISSING", "ghost"),
    );
  });
});

test.for([
  [
    "a template",
    (berth) => berth.template("team/x"),
    (control) => control.deleteActorTemplate({ actorTemplate: ref("team/x") }),
  ],
  ["an actor", (berth) => berth.actor("team/x"), (control) => control.deleteActor({ actor: ref("team/x") })],
])("an atespace cannot be deleted while it holds %s", async ([, add, remove], { berth }) => {
  const deleteTeam = () => berth.control.deleteAtespace({ atespace: { name: "team" } });
  await Promise.all([berth.atespace("team"), berth.template()]);
  await add(berth);
  await berth.restart();
  expect(await refusal(deleteTeam())).toMatchObject(precondition("ATESPACE_NOT_EMPTY", "team"));
  await remove(berth.control);
  expect(await outcome(deleteTeam())).toBe("OK");
});

test("a template cannot be deleted while an actor of any atespace uses it", async ({ berth }) => {
  const deleteWeb = () => berth.control.deleteActorTemplate({ actorTemplate: ref("web") });
  await Promise.all([berth.atespace("team"), berth.template()]);
  await Promise.all([berth.actor("a1"), berth.actor("team/a1")]);
  for (const path of ["a1", "team/a1"]) {
    expect(await refusal(deleteWeb())).toMatchObject(precondition("TEMPLATE_IN_USE", "web"));
    await berth.control.deleteActor({ actor: ref(path) });
  }
  expect(await outcome(deleteWeb())).toBe("OK");
});

test("a new actor and its template's deletion never both succeed", async ({ berth }) => {
  for (const order of ["toReversed", "slice"]) {
    const name = order.toLowerCase();
    await berth.template(name);
    const calls = [
      () => berth.actor(name, { template: name }),
      () => berth.control.deleteActorTemplate({ actorTemplate: ref(name) }),
    ];
    const outcomes = await Promise.all(calls[order]().map((call) => outcome(call())));
    expect(outcomes.sort()).toEqual(["OK", expect.stringMatching(/^TEMPLATE_(MISSING|IN_USE)$/)]);
  }
});
