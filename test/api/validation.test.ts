import { randomUUID } from "node:crypto";
import { describe, expect } from "vitest";
import { test } from "../support/berth.js";
import { names, ref, resources } from "../support/driver.js";
import { invalidFields } from "../support/refusals.js";

const labels = (count) => Object.fromEntries(names("k", count).map((key) => [key, "v"]));
const subdomain = (length) => `${"a".repeat(49)}.`.repeat(5) + "a".repeat(length - 250);
const attributes = (count) => names("k", count).map((key) => ({ key, value: "v" }));
const runtime = (version) => ({ sandboxClass: "gvisor", version });
const limits = (...list) => ({ capacity: { resources: { limits: list } } });

/** Expects one refused field, at `path` or within it, and no write. */
async function expectInvalid(berth, path, call) {
  const fields = await berth.withoutWrites(() => invalidFields(call()));
  expect(fields).not.toEqual([]);
  for (const field of fields) expect(field.slice(0, path.length)).toBe(path);
}

describe("a new worker", () => {
  const create = (berth, fields) =>
    berth.control.createWorker({ worker: { metadata: { name: `w-${randomUUID()}` }, ...fields } });

  test.for([
    ["no name", { metadata: {} }, "metadata.name"],
    ["no metadata", { metadata: undefined }, "metadata"],
    ["a capital in its name", { metadata: { name: "W1" } }, "metadata.name"],
    ["a dot in its name", { metadata: { name: "w.1" } }, "metadata.name"],
    ["a hyphen first in its name", { metadata: { name: "-w" } }, "metadata.name"],
    ["a newline last in its name", { metadata: { name: "w1\n" } }, "metadata.name"],
    ["a name of 64 characters", { metadata: { name: "a".repeat(64) } }, "metadata.name"],
    ["an atespace", { metadata: { name: "w1", atespace: "default" } }, "metadata.atespace"],
    ["a dot in its namespace", { workerNamespace: "a.b" }, "worker_namespace"],
    ["a pool of 254 characters", { workerPool: subdomain(254) }, "worker_pool"],
    ["an underscore in its pod", { workerPod: "a_b" }, "worker_pod"],
    ["an empty part in its node", { nodeName: "a..b" }, "node_name"],
    ["a pod uid in capitals", { workerPodUid: "0F8FAD5B-D9CB-469F-A165-70867728950E" }, "worker_pod_uid"],
    ["a malformed address", { ips: ["10.0.0.256"] }, "ips"],
    ["two IPv4 addresses", { ips: ["10.0.0.1", "10.0.0.2"] }, "ips"],
    ["two IPv6 addresses", { ips: ["fd00::1", "fd00::2"] }, "ips"],
    ["65 labels", { labels: labels(65) }, "labels"],
    ["an empty label key", { labels: { "": "v" } }, "labels"],
    ["two slashes in a label key", { labels: { "a/b/c": "v" } }, "labels"],
    ["a label key of 64 characters", { labels: { ["k".repeat(64)]: "v" } }, "labels"],
    ["a space in a label value", { labels: { k: "a b" } }, "labels"],
    ["a label value of 64 characters", { labels: { k: "v".repeat(64) } }, "labels"],
    ["a negative epoch", { epoch: -1n }, "epoch"],
  ])("is refused with %s", ([, fields, path], { shared }) =>
    expectInvalid(shared, `worker.${path}`, () => create(shared, fields)),
  );

  test.for([
    ["a name of 63 characters", { metadata: { name: "a".repeat(63) } }],
    ["a name of digits", { metadata: { name: "007" } }],
    [
      "a pool, pod and node of 253",
      { workerPool: subdomain(253), workerPod: subdomain(253), nodeName: subdomain(253) },
    ],
    ["one address of each family", { ips: ["fd00::1", "10.0.0.1"] }],
    ["64 labels", { labels: labels(64) }],
    ["prefixed, mixed-case and empty labels", { labels: { "example.com/Tier_1": "A.b-c", bare: "" } }],
    ["labels named like properties of an object", { labels: { constructor: "a", toString: "b" } }],
  ])("is accepted with %s", async ([, fields], { shared }) => {
    const { metadata } = await create(shared, fields);
    expect(await shared.getWorker(metadata.name)).toMatchObject(fields);
  });
});

describe("a report", () => {
  async function prepare(berth, fields) {
    const { metadata } = await berth.worker(`w-${randomUUID()}`);
    const request = { worker: { name: metadata.name }, capacity: {}, defaultRuntime: runtime(), ...fields };
    return () => berth.workerService.registerWorker(request);
  }
  const version = (fields) => ({ defaultRuntime: runtime({ schemaVersion: "v1", ...fields }) });
  const cpu = (quantity) => limits({ name: "cpu", quantity });
  const QUANTITY = "capacity.resources.limits[0].quantity";
  const CLASS = "default_runtime.sandbox_class";
  const ATTRIBUTES = "default_runtime.version.attributes";

  test.for([
    ["no worker", { worker: undefined }, "worker"],
    ["a worker in an atespace", { worker: ref("w1") }, "worker.atespace"],
    ["no capacity", { capacity: undefined }, "capacity"],
    ["negative slots", { capacity: { actors: -1 } }, "capacity.actors"],
    ["no runtime", { defaultRuntime: undefined }, "default_runtime"],
    ["no class", { defaultRuntime: {} }, CLASS],
    ["the class `unknown`", { defaultRuntime: { sandboxClass: "unknown" } }, CLASS],
    ["a class that is no DNS label", { defaultRuntime: { sandboxClass: "gVisor" } }, CLASS],
    [
      "a restorable runtime of no class",
      { restorableRuntimes: [{}] },
      "restorable_runtimes[0].sandbox_class",
    ],
    ["33 restorable runtimes", { restorableRuntimes: Array(33).fill(runtime()) }, "restorable_runtimes"],
    ["33 attributes", version({ attributes: attributes(33) }), ATTRIBUTES],
    ["an attribute twice", version({ attributes: [...attributes(1), ...attributes(1)] }), ATTRIBUTES],
    ["a key of 129 characters", version({ attributes: [{ key: "k".repeat(129) }] }), `${ATTRIBUTES}[0].key`],
    [
      "a value of 257",
      version({ attributes: [{ key: "k", value: "v".repeat(257) }] }),
      `${ATTRIBUTES}[0].value`,
    ],
    ["a schema of 65", version({ schemaVersion: "v".repeat(65) }), "default_runtime.version.schema_version"],
    ["a gpu", limits({ name: "gpu", quantity: "1" }), "capacity.resources.limits[0].name"],
    [
      "cpu twice",
      limits({ name: "cpu", quantity: "1" }, { name: "cpu", quantity: "2" }),
      "capacity.resources.limits",
    ],
    ["an empty quantity", cpu(""), QUANTITY],
    ["a quantity of zero", cpu("0"), QUANTITY],
    ["a negative quantity", cpu("-1"), QUANTITY],
    ["an unknown suffix", cpu("2GB"), QUANTITY],
    ["a quantity of 33 characters", cpu(`${"0".repeat(32)}1`), QUANTITY],
    ["an enormous exponent", cpu("1e999999999"), QUANTITY],
  ])("is refused with %s", async ([, fields, path], { shared }) =>
    expectInvalid(shared, path, await prepare(shared, fields)),
  );

  test.for([
    ["empty capacity and no version", {}],
    [
      "32 restorable runtimes",
      { restorableRuntimes: names("v", 32).map((schemaVersion) => runtime({ schemaVersion })) },
    ],
    ["32 attributes", version({ attributes: attributes(32) })],
    [
      "the longest texts",
      version({
        schemaVersion: "s".repeat(64),
        attributes: [{ key: "k".repeat(128), value: "v".repeat(256) }],
      }),
    ],
    ...["500m", "1.5", "2Gi", "129e6", `${"0".repeat(31)}1`].map((quantity) => [
      `the quantity ${quantity}`,
      cpu(quantity),
    ]),
  ])("is accepted with %s", async ([, fields], { shared }) => {
    const { worker } = await (await prepare(shared, fields))();
    expect(worker.status.defaultRuntime.sandboxClass).toBe("gvisor");
  });
});

describe("a new template", () => {
  const create = (berth, fields) =>
    berth.control.createActorTemplate({
      actorTemplate: {
        metadata: ref(`t-${randomUUID()}`),
        sandboxConfig: { sandboxClass: "gvisor" },
        ...fields,
      },
    });
  const volumes = (count) => names("v", count).map((name) => ({ name, durableDir: {} }));
  const containers = (count, fields = {}) =>
    names("c", count).map((name) => ({ name, image: "app", ...fields }));
  const container = (fields) => ({ containers: containers(1, fields), volumes: volumes(32) });
  const env = (count) => names("E", count).map((name) => ({ name, value: "1" }));
  const mounts = (count) => names("", count).map((n) => ({ name: `v${n % 32}`, mountPath: `/m${n}` }));
  const mountAt = (mountPath) => container({ volumeMounts: [{ name: "v0", mountPath }] });
  const MOUNT = "containers[0].volume_mounts[0]";
  const PROBE = "containers[0].wakeup_probe.http_get";

  test.for([
    ["no atespace", { metadata: { name: "web" } }, "metadata.atespace"],
    ["no sandbox config", { sandboxConfig: undefined }, "sandbox_config"],
    ["the class `unknown`", { sandboxConfig: { sandboxClass: "unknown" } }, "sandbox_config.sandbox_class"],
    [
      "a selector of 11 labels",
      { workerSelector: { matchLabels: labels(11) } },
      "worker_selector.match_labels",
    ],
    ["no memory", { resources: resources({ memory: "0" }) }, "resources.limits[0].quantity"],
    ["11 containers", { containers: containers(11) }, "containers"],
    ["two containers of one name", { containers: containers(2, { name: "c" }) }, "containers"],
    ["33 volumes", { volumes: volumes(33) }, "volumes"],
    ["two volumes of one name", { volumes: [...volumes(1), ...volumes(1)] }, "volumes"],
    ["a volume with no source", { volumes: [{ name: "v" }] }, "volumes[0]"],
    [
      "a volume with two sources",
      { volumes: [{ name: "v", durableDir: {}, image: { reference: "x" } }] },
      "volumes[0]",
    ],
    ["33 variables", container({ env: env(33) }), "containers[0].env"],
    ["a variable twice", container({ env: [...env(1), ...env(1)] }), "containers[0].env"],
    ["33 mounts", container({ volumeMounts: mounts(33) }), "containers[0].volume_mounts"],
    ["a command of 65 items", container({ command: names("a", 65) }), "containers[0].command"],
    ["an argument of 4,097 characters", container({ args: ["a".repeat(4097)] }), "containers[0].args[0]"],
    [
      "a mount of no declared volume",
      container({ volumeMounts: [{ name: "x", mountPath: "/x" }] }),
      `${MOUNT}.name`,
    ],
    ...["", "data", "/a/../b", "/a/./b", "/a//b", "/a/"].map((path) => [
      `a mount at "${path}"`,
      mountAt(path),
      `${MOUNT}.mount_path`,
    ]),
    ["a probe with no request", container({ wakeupProbe: {} }), PROBE],
    ["a probe with no port", container({ wakeupProbe: { httpGet: {} } }), `${PROBE}.port`],
    ["a probe of port 65536", container({ wakeupProbe: { httpGet: { port: 65536 } } }), `${PROBE}.port`],
    [
      "a fidelity with no name",
      { snapshotConfig: { preferredFidelity: 9 } },
      "snapshot_config.preferred_fidelity",
    ],
  ])("is refused with %s", ([, fields, path], { shared }) =>
    expectInvalid(shared, `actor_template.${path}`, () => create(shared, fields)),
  );

  test("is accepted with everything at its limit", async ({ shared }) => {
    const fields = {
      workerSelector: { matchLabels: labels(10) },
      volumes: volumes(32),
      containers: containers(10, {
        env: env(32),
        volumeMounts: mounts(32),
        command: names("a", 64),
        args: ["a".repeat(4096)],
      }),
    };
    expect(await create(shared, fields)).toMatchObject(fields);
  });
});

describe("any other request", () => {
  const actor = (fields) => ({ actor: { metadata: ref("a1"), actorTemplate: ref("web"), ...fields } });
  const worker = (fields) => ({ worker: { metadata: { name: "w1", ...fields } } });

  test.for([
    ["createAtespace", "atespace.metadata.atespace", { atespace: { metadata: ref("team") } }],
    ["createActor", "actor.metadata.atespace", actor({ metadata: { name: "a1" } })],
    ["createActor", "actor.actor_template", actor({ actorTemplate: undefined })],
    [
      "createActor",
      "actor.worker_selector.match_labels",
      actor({ workerSelector: { matchLabels: labels(11) } }),
    ],
    ["updateWorker", "worker.metadata.uid", worker({ version: 1n })],
    ["updateWorker", "worker.metadata.version", worker({ uid: randomUUID() })],
    ["updateActor", "actor.metadata.uid", actor({ metadata: { ...ref("a1"), version: 1n } })],
    ["updateActor", "actor.metadata.version", actor({ metadata: { ...ref("a1"), uid: randomUUID() } })],
    ["getWorker", "worker.atespace", { worker: ref("w1") }],
    ["getAtespace", "atespace.atespace", { atespace: ref("team") }],
    ["getActorTemplate", "actor_template.atespace", { actorTemplate: { name: "web" } }],
    ["resumeActor", "actor.atespace", { actor: { name: "a1" } }],
    ["deleteWorker", "options.uid", { worker: { name: "w1" }, options: { uid: "1" } }],
    ["listActors", "atespace", { atespace: "Team A" }],
    ["listWorkers", "options.page_size", { options: { pageSize: -1 } }],
    ["listWorkers", "options.page_token", { options: { pageToken: "not a token" } }],
  ])("%s is refused for a bad %s", ([method, path, request], { shared }) =>
    expectInvalid(shared, path, () => shared.control[method](request)),
  );

  test("an empty one is INVALID_ARGUMENT wherever an object must be named", async ({ shared }) => {
    const methods = Object.entries({ ...shared.control, ...shared.workerService, ...shared.fleet });
    const unnamed = [
      "listWorkers",
      "listAtespaces",
      "listActorTemplates",
      "listActors",
      "listTags",
      "checkLedger",
    ];
    for (const [name, call] of methods.filter(([name]) => !unnamed.includes(name))) {
      expect(await invalidFields(call({})), name).not.toEqual([]);
    }
  });

  test("every bad field is named at once", async ({ shared }) => {
    const bad = { metadata: { name: "W", atespace: "x" }, workerPool: "_", nodeName: "_" };
    expect(await invalidFields(shared.control.createWorker({ worker: bad }))).toEqual([
      "worker.metadata.atespace",
      "worker.metadata.name",
      "worker.node_name",
      "worker.worker_pool",
    ]);
  });

  test("a bad field does not hide a broken rule between fields", async ({ shared }) => {
    const containers = [{ name: "c", image: "app", volumeMounts: [{ name: "x", mountPath: "/x" }] }];
    const call = shared.control.createActorTemplate({ actorTemplate: { metadata: ref("web"), containers } });
    expect(await invalidFields(call)).toEqual([
      "actor_template.containers[0].volume_mounts[0].name",
      expect.stringMatching(/^actor_template\.sandbox_config/),
    ]);
  });
});
