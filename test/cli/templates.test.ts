import { toJson } from "@bufbuild/protobuf";
import { describe, expect } from "vitest";
import { ActorTemplateSchema } from "../../gen/ateapi/template_pb.js";
import { codeBlock, read } from "../docs/pages.js";
import { printed, runCli, test } from "./run-cli.js";

const CREATE = "create template -f -";

const CUSTOM_RESOURCE = `apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: ate.dev/v1alpha1
kind: WorkerPool
metadata: {name: tills, namespace: shop}
spec: {replicas: 2}
---
apiVersion: ate.dev/v1alpha1
kind: ActorTemplate
metadata:
  name: till
  namespace: shop
spec:
  pauseImage: example.com/pause:1
  containers:
    - name: app
      image: example.com/till:2
      readyz:
        httpGet: {port: 8080}
      resources:
        limits: {cpu: 0.5, memory: 256Mi}
  volumes:
    - {name: data, homeDir: {}}
  snapshotsConfig:
    location: gs://shop/till/
    onPause: Data
    onCommit: Data
    onResume: {fromData: ColdBoot}
status: {phase: Ready}
`;

const WITH_ENUMS = `metadata: {atespace: shop, name: till}
containers:
  - name: app
    image: example.com/till:2
    readyz: {httpGet: {path: /readyz, port: 8080}}
resources:
  limits: [{name: cpu, quantity: 500m}, {name: memory, quantity: 256Mi}]
volumes: [{name: data, type: DurableDir, durableDir: {}}]
snapshotsConfig:
  storageLocation: gs://shop/till/
  onPause: SNAPSHOT_CONTENT_SCOPE_FULL
  onCommit: SNAPSHOT_CONTENT_SCOPE_DATA
sandboxConfig: {sandboxClass: SANDBOX_CLASS_GVISOR}
`;

const VERSION_1 = `metadata: {atespace: shop, name: till}
containers:
  - name: app
    image: example.com/till:2
    wakeupProbe: {httpGet: {path: /readyz, port: 8080}}
resources:
  limits: {cpuMillicores: 500.0, cpu: null, memoryBytes: "268435456"}
volumes: [{name: data, durableDir: {}}]
snapshotConfig:
  storageLocation: gs://shop/till/
  preferredFidelity: SNAPSHOT_FIDELITY_VOLUMES
`;

const TILL = {
  containers: [{ image: "example.com/till:2", wakeupProbe: { httpGet: { path: "/readyz", port: 8080 } } }],
  resources: {
    limits: [
      { name: "cpu", quantity: "500m" },
      { name: "memory", quantity: "256Mi" },
    ],
  },
  volumes: [{ name: "data", durableDir: {} }],
  snapshotConfig: { storageLocation: "gs://shop/till/", preferredFidelity: "SNAPSHOT_FIDELITY_VOLUMES" },
  sandboxConfig: { sandboxClass: "gvisor" },
};

/** Expects exactly these lines of standard error, each by how it starts. */
function expectLines(stderr: string, severity: string, starts: string[]) {
  const expected = starts.map((start) => `${severity}: stdin:${start}`);
  const lines = stderr.split("\n").slice(0, -1);
  expect(lines.map((line, index) => line.slice(0, expected[index]?.length))).toEqual(expected);
}

describe("every revision's form gives the same template", () => {
  test.for<[string, string, string[]]>([
    [
      "the custom resource",
      CUSTOM_RESOURCE,
      [
        "2: kind: this Namespace is skipped: create it with 'berth create atespace shop'",
        "6: kind: this WorkerPool is skipped: start workers with 'berth agent'",
        "16: spec.pauseImage: is ignored",
        "27: spec.snapshotsConfig.location: is ignored by the gvisor driver: snapshots go to",
      ],
    ],
    [
      "enums",
      WITH_ENUMS,
      ["10: snapshotsConfig.storageLocation: is ignored", "11: snapshotsConfig.onPause: is ignored"],
    ],
    [
      "enums, in snake case",
      WITH_ENUMS.replace(/[A-Z](?=\w*:)/g, (letter) => `_${letter.toLowerCase()}`),
      ["10: snapshots_config.storage_location: is ignored", "11: snapshots_config.on_pause: is ignored"],
    ],
    [
      "1.0",
      VERSION_1,
      ["1: template: names no class, so it gets gvisor", "10: snapshotConfig.storageLocation: is ignored"],
    ],
  ])("%s", async ([, manifest, warnings], { berth, cli }) => {
    await berth.atespace("shop");
    const { stderr, ...result } = await cli(CREATE, manifest);
    expect(result).toEqual({ code: 0, stdout: "template till created\n" });
    expectLines(stderr, "warning", warnings);
    const template = await berth.control.getActorTemplate({
      actorTemplate: { atespace: "shop", name: "till" },
    });
    expect(toJson(ActorTemplateSchema, template)).toMatchObject(TILL);
  });
});

test("kubectl's list is read, and templates that share a part each get it", async ({ berth, cli }) => {
  const manifest = `apiVersion: v1
kind: List
items:
  - kind: ActorTemplate
    metadata: {name: one, generation: 3, resourceVersion: "71", creationTimestamp: null}
    spec: &shared {sandboxClass: microvm, resources: {limits: {cpu: 2, memory: 0}}}
  - {kind: ActorTemplate, metadata: {name: two}, spec: *shared}`;
  expect(await cli(CREATE, manifest)).toEqual(printed("template one created", "template two created"));
  const expected = { sandboxConfig: { sandboxClass: "microvm" }, resources: { limits: [{ quantity: "2" }] } };
  expect((await berth.control.listActorTemplates({})).actorTemplates).toMatchObject([expected, expected]);
});

/** A template of one container, with `container` on line 5 and `rest` from line 6. */
function manifestOf(sandboxClass: string, container: string, rest = "") {
  return `metadata: {name: t}\nsandboxConfig: {sandboxClass: ${sandboxClass}}\ncontainers:\n- name: app\n  ${container}\n${rest}`;
}

describe("create warns of what the class's driver cannot honour, and creates the template", () => {
  const IMAGE = "image: oci:app";
  const limit = (memory: string) => `resources: {limits: [{name: memory, quantity: ${memory}}]}`;
  const FAILS = "will fail the start under the";
  test.for<[string, string, string, string[]]>([
    ["gvisor", IMAGE, "snapshotConfig: {preferredFidelity: MEMORY}", []],
    ["runc", IMAGE, "", []],
    ["microvm", "image: ko://app", "snapshotConfig: {storageLocation: s3://b}", []],
    [
      "gvisor",
      "image: ko://app",
      "",
      [`5: containers[0].image: ${FAILS} gvisor driver: this names source code`],
    ],
    ["runc", "image: ${IMAGE}", "", [`5: containers[0].image: ${FAILS} runc driver: `]],
    ["runc", "command: [app]", "", [`4: containers[0].image: ${FAILS} runc driver: it needs an image`]],
    ["runc", IMAGE, `- {name: side, ${IMAGE}}`, [`3: containers: ${FAILS} runc driver: it runs one, not 2`]],
    ["gvisor", IMAGE, "volumes: [{name: id, systemInfo: {}}]", [`6: volumes[0]: ${FAILS} gvisor driver`]],
    [
      "runc",
      IMAGE,
      "snapshotConfig: {preferredFidelity: MEMORY}",
      ["6: snapshotConfig.preferredFidelity: is ignored"],
    ],
    [
      "gvisor",
      IMAGE,
      "snapshotConfig: {preferredFidelity: ROOTFS}",
      ["6: snapshotConfig.preferredFidelity: is ignored"],
    ],
    ["gvisor", IMAGE, "snapshotConfig: {goldenSnapshotConfig: {mode: ENABLED}}", []],
    ["gvisor, configName: strict", IMAGE, "", ["2: sandboxConfig.configName: is ignored"]],
    ["gvisor", IMAGE, `  ${limit("1Gi")}\n${limit("1Gi")}`, []],
    ["gvisor", IMAGE, `  ${limit("1Gi")}\n${limit("2Gi")}`, ["6: containers[0].resources: is ignored"]],
    ["gvisor", IMAGE, `  ${limit("1Gi")}`, [`6: containers[0].resources: ${FAILS}`]],
    [
      "gvisor",
      IMAGE,
      "  securityContext: {capabilities: {add: [FLY]}}",
      [`6: containers[0].securityContext.capabilities: ${FAILS} gvisor driver: Linux has no FLY`],
    ],
    [
      "gvisor",
      IMAGE,
      "  ports: [{containerPort: 80}]",
      ["4: containers[0]: has no probe", "6: containers[0].ports: is ignored"],
    ],
    ["process", IMAGE, "", [`4: containers[0].command: ${FAILS}`, "5: containers[0].image: is ignored"]],
    [
      "process",
      "command: [app]",
      `  env: [{name: PORT, value: 1}]\n${limit("1Gi")}`,
      [`6: containers[0].env[0]: ${FAILS}`, "7: resources: is ignored"],
    ],
  ])("%s, %s, %j", async ([sandboxClass, container, rest, warnings], { cli }) => {
    const { stderr, ...result } = await cli(CREATE, manifestOf(sandboxClass, container, rest));
    expect(result).toEqual({ code: 0, stdout: "template t created\n" });
    expectLines(stderr, "warning", warnings);
  });
});

test("the example, and a template with no container, get no warning", async ({ cli }) => {
  expect(await cli(CREATE, read("examples/counter.yaml"))).toEqual(printed("template counter created"));
  const bare = "metadata: {name: bare}\nsandboxConfig: {sandboxClass: gvisor, configName: default}";
  expect(await cli(CREATE, bare)).toEqual(printed("template bare created"));
});

test("the manual's custom resource gets the warnings shown", async ({ cli }) => {
  const { stdout, stderr } = await cli(CREATE, codeBlock("docs/templates.md", "yaml"));
  expect(stderr.replaceAll("stdin", "notes.yaml") + stdout).toBe(codeBlock("docs/templates.md", "text"));
});

describe("what has no plain meaning is refused where it was written, with what to write", () => {
  test.for<[string, string, string]>([
    ["port: 8080", "port: 0", "21: spec.containers[0].readyz.httpGet.port: must be a port"],
    ["readyz:", "readyz:\n        exec: {}", "21: spec.containers[0].readyz.exec: unknown key"],
    [
      "readyz:",
      "wakeupProbe: {}\n      readyz:",
      "21: spec.containers[0].readyz: gives wakeupProbe a second time",
    ],
    [
      "readyz:",
      "env: [{name: A, valueFrom: {}}]\n      readyz:",
      "20: spec.containers[0].env[0].valueFrom: is not supported: write value",
    ],
    ["cpu: 0.5", "storage: 1", "23: spec.containers[0].resources.limits.storage: is not supported"],
    ["256Mi", "256MB", "23: spec.containers[0].resources.limits.memory: must be a quantity"],
    [
      "memory: 256Mi",
      "memoryBytes: 256Mi",
      "23: spec.containers[0].resources.limits.memoryBytes: must be a whole number",
    ],
    ["homeDir: {}", "type: Tape", "25: spec.volumes[0].type: is not supported"],
    ["homeDir: {}", "external: {}", "25: spec.volumes[0].external: is not supported: write durableDir"],
    ["onCommit: Data", "onCommit: Some", "29: spec.snapshotsConfig.onCommit: must be Full or Data"],
    ["{fromData: ColdBoot}", "{fromData: ColdBoot}\n  idle: 1", "31: spec.idle: unknown key"],
    ["  namespace: shop", "  namespace: Shop", "14: metadata.namespace: must be a DNS label"],
    ["pauseImage: example.com/pause:1", "sandboxClass: gVisor", "16: spec.sandboxClass: must be a DNS label"],
  ])("%j as %j", async ([before, after, expected]) => {
    const stdin = CUSTOM_RESOURCE.replace(before, after);
    const { stderr, ...result } = await runCli(CREATE, { stdin, env: { BERTH_SERVER: "none" } });
    expect(result).toEqual({ code: 1, stdout: "" });
    expectLines(stderr, "error", [expected]);
  });
});

test("a file of other Kubernetes objects alone is an error", async ({ cli }) => {
  const result = await cli(CREATE, "apiVersion: v1\nkind: Secret");
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Secret is skipped.*\nerror: .*no template/),
  });
});

test("a template in Berth's own form gets no default class, and is told what to write", async ({ cli }) => {
  expectLines((await cli(CREATE, "metadata: {name: t}")).stderr, "error", [
    "1: sandbox_config: is required: write sandboxConfig: {",
  ]);
});

test("the server says what to write for a class that is an enum value", async ({ cli }) => {
  const result = await cli("create template t --sandbox-class SANDBOX_CLASS_GVISOR");
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("write gvisor") });
});
