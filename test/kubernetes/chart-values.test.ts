import { createHash, X509Certificate } from "node:crypto";
import type { V1ConfigMap, V1Deployment, V1Pod, V1PodSpec, V1Role } from "@kubernetes/client-node";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { createSecret, documents, list, readSecret, release } from "./chart.js";
import { cluster } from "./cluster.js";

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");
const render = (values: object = {}) => cluster.helm("template", ...release("values", values));
const policyIn = (maps: V1ConfigMap[]) =>
  parse(maps.find((map) => map.metadata!.name === "berth-policy")!.data!["policy.yaml"]!);

function podsIn(manifest: string): Record<string, V1PodSpec> {
  const specs = [
    ...documents<V1Deployment>(manifest, "Deployment").map((each) => each.spec!.template.spec!),
    ...documents<V1Pod>(manifest, "Pod").map((each) => each.spec!),
  ];
  return Object.fromEntries(specs.map((spec) => [spec.containers[0]!.name, spec]));
}

describe("by default", () => {
  let manifest: string;
  beforeAll(async () => void (manifest = await render()));

  test.for([
    ["server", ["tls.crt", "tls.key"], true],
    ["controller", ["ca.crt"], true],
    ["agent", ["ca.crt"], false],
    ["probe", ["ca.crt", "probe.token"], false],
  ] as const)("the %s is confined, and mounts only %s", ([name, keys, callsKubernetes]) => {
    const spec = podsIn(manifest)[name]!;
    expect(spec.enableServiceLinks).toBe(false);
    expect(spec.automountServiceAccountToken ?? true).toBe(callsKubernetes);
    expect(spec.securityContext).toMatchObject({
      runAsNonRoot: true,
      runAsUser: 1000,
      seccompProfile: { type: "RuntimeDefault" },
    });
    expect(spec.containers[0]!.securityContext).toEqual({
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    });
    const secrets = spec.volumes!.flatMap(({ secret }) =>
      secret ? [secret.items?.map(({ key }) => key)] : [],
    );
    expect(secrets).toEqual([keys]);
  });

  test.for(["agent", "controller"])("the %s has an hour's token for Berth alone", (name) => {
    const sources = podsIn(manifest)[name]!.volumes!.flatMap(({ projected }) => projected?.sources ?? []);
    expect(sources).toEqual([
      { serviceAccountToken: { path: "token", audience: "berth", expirationSeconds: 3600 } },
    ]);
  });

  test("the only Kubernetes right is the controller's, to read its namespace's pods", () => {
    expect(documents<V1Role>(manifest, "Role").map(({ rules }) => rules)).toEqual([
      [{ apiGroups: [""], resources: ["pods"], verbs: ["get", "list", "watch"] }],
    ]);
    expect(documents(manifest, "RoleBinding")).toMatchObject([{ subjects: [{ name: "berth-controller" }] }]);
    expect(manifest).not.toContain("ClusterRole");
  });

  test("a worker's pod is available only once its agent has had time to register", () => {
    expect(documents(manifest, "Deployment")).toContainEqual(
      expect.objectContaining({
        metadata: expect.objectContaining({ name: "berth-pool-default" }),
        spec: expect.objectContaining({ minReadySeconds: 15 }),
      }),
    );
  });

  test("each caller has one role, and no agent creates a worker", () => {
    const account = "jwt:cluster:system:serviceaccount:values:berth";
    expect(policyIn(documents(manifest, "ConfigMap")).bindings).toEqual([
      { role: "admin", subjects: ["token:admin", "token:probe"] },
      { role: "controller", subjects: [`${account}-controller`] },
      { role: "agent", subjects: [`${account}-worker`] },
    ]);
    expect(manifest).not.toMatch(/--create|BERTH_CREATE|insecure/i);
  });
});

test("an upgrade keeps the Secret, and makes anew only what is missing or has new names", async () => {
  await cluster.createNamespace("upgrade");
  const apply = async (values: object) => {
    await cluster.helm("upgrade", "--install", ...release("upgrade", values, "control-only"));
    return readSecret("upgrade", "berth-credentials");
  };
  const first = await apply({});
  expect(first["admin.token"]).not.toBe(first["probe.token"]);
  expect(await apply({ server: { postgres: { urlSecret: "database" }, replicas: 2 } })).toEqual(first);

  await cluster.api("PATCH", "/api/v1/namespaces/upgrade/secrets/berth-credentials", {
    data: { "probe.token": null },
  });
  const renamed = await apply({ credentials: { extraNames: ["berth.example", "10.0.0.5", "fd00::5"] } });
  expect(renamed).toEqual({
    ...first,
    "tls.crt": expect.any(String),
    "tls.key": expect.any(String),
    "probe.token": expect.not.stringContaining(first["probe.token"]!),
  });
  const certificate = new X509Certificate(renamed["tls.crt"]!);
  for (const name of ["berth.example", "berth.upgrade.svc"]) expect(certificate.checkHost(name)).toBe(name);
  for (const address of ["10.0.0.5", "fd00::5"]) expect(certificate.checkIP(address)).toBe(address);
  expect(certificate.verify(new X509Certificate(first["ca.crt"]!).publicKey)).toBe(true);
  expect(policyIn(await list("upgrade", "configmaps")).tokens).toEqual([
    { name: "admin", sha256: sha256(first["admin.token"]!) },
    { name: "probe", sha256: sha256(renamed["probe.token"]!) },
  ]);
});

test.for([
  [{}, "5s", 40, 120],
  [{ shutdownDelaySeconds: 0, flags: { "operation-timeout": "1500ms" } }, "0s", 35, 120],
  [{ shutdownDelaySeconds: 60, flags: { "operation-timeout": "10m" } }, "60s", 95, 600],
] as const)("pods have time to stop, with %j", async ([values, delay, serverSeconds, agentSeconds]) => {
  const { server, agent } = podsIn(await render({ server: values }));
  expect(server!.containers[0]!.env).toContainEqual({ name: "BERTH_SHUTDOWN_DELAY", value: delay });
  expect(server!.terminationGracePeriodSeconds).toBe(serverSeconds);
  expect(agent!.terminationGracePeriodSeconds).toBe(agentSeconds);
});

test("a pool's upgrade never waits for a volume that its old pod holds, and existing claims are looked up", async () => {
  const namespace = "volumes";
  await cluster.createNamespace(namespace);
  for (const [name, mode] of Object.entries({ single: "ReadWriteOncePod", shared: "ReadWriteMany" })) {
    await cluster.api("POST", `/api/v1/namespaces/${namespace}/persistentvolumeclaims`, {
      metadata: { name },
      spec: { accessModes: [mode], resources: { requests: { storage: "1Gi" } } },
    });
  }
  const apply = (values: object) => cluster.helm("upgrade", "--install", ...release(namespace, values));
  await expect(apply({ server: { sqlite: { existingClaim: "shared" } } })).rejects.toThrow("ReadWriteMany");

  async function strategies(changingClaim: string) {
    const pools = [
      { name: "changing", snapshots: { existingClaim: changingClaim } },
      { name: "existing", snapshots: { existingClaim: "single" } },
      { name: "node", snapshots: { accessMode: "ReadWriteOnce" } },
      { name: "pod", snapshots: { accessMode: "ReadWriteOncePod" } },
    ];
    await apply({ pools, poolDefaults: { replicas: 0 } });
    const all = await list<V1Deployment>(namespace, "deployments", "/apis/apps/v1");
    return all
      .filter(({ metadata }) => metadata!.name!.includes("-pool-"))
      .map(({ spec }) => spec!.strategy!.rollingUpdate ?? spec!.strategy!.type);
  }
  const oldFirst = { maxSurge: 0, maxUnavailable: 1 };
  const others = ["Recreate", oldFirst, "Recreate"];
  expect(await strategies("shared")).toEqual([{ maxSurge: "25%", maxUnavailable: "25%" }, ...others]);
  expect(await strategies("single")).toEqual([oldFirst, ...others]);
});

test("an existing Secret's tokens are hashed, and one that lacks a key is refused", async () => {
  await cluster.createNamespace("existing");
  const install = (existingSecret: string) =>
    cluster.helm("install", ...release("existing", { credentials: { existingSecret } }, "control-only"));
  const keys = { "ca.crt": "ca", "tls.crt": "crt", "admin.token": "one\n", "probe.token": "two" };
  await createSecret("existing", "partial", keys);
  await createSecret("existing", "whole", { ...keys, "tls.key": "key" });

  await expect(install("partial")).rejects.toThrow("the Secret partial has no key tls.key");
  await install("whole");
  expect(policyIn(await list("existing", "configmaps")).tokens).toEqual([
    { name: "admin", sha256: sha256("one") },
    { name: "probe", sha256: sha256("two") },
  ]);
  await expect(readSecret("existing", "berth-credentials")).rejects.toThrow("404");
});

test("values stay text, and a pool overrides only what it names", async () => {
  const odd = 'a: "b"\n# {{ c }}';
  const manifest = await render({
    credentials: { existingSecret: "123", tokenHashes: { admin: sha256("a"), probe: sha256("b") } },
    cluster: { audience: odd, jwksFile: "keys.json" },
    policy: { files: { "keys.json": odd } },
    pools: [{ name: "007", labels: { on: "no" }, resources: { limits: { cpu: 0.5 } }, actors: 3 }],
    serviceMonitor: { enabled: true, labels: { release: "true" } },
  });
  const agent = podsIn(manifest).agent!;
  expect(agent.containers[0]!.args).toEqual(
    expect.arrayContaining(["--cpu=0.5", "--memory=4Gi", "--actors=3"]),
  );
  expect(agent.volumes!.slice(0, 2)).toMatchObject([
    { secret: { secretName: "123" } },
    { projected: { sources: [{ serviceAccountToken: { audience: odd } }] } },
  ]);
  expect(
    documents<V1Deployment>(manifest, "Deployment").map((each) => each.spec!.template.metadata!.labels),
  ).toContainEqual(expect.objectContaining({ "ate.dev/worker-pool": "007", on: "no" }));
  expect(policyIn(documents(manifest, "ConfigMap"))).toMatchObject({
    issuers: [{ audience: odd, jwks_file: "keys.json" }],
    tokens: [{ sha256: sha256("a") }, { sha256: sha256("b") }],
  });
  expect(documents(manifest, "ServiceMonitor")).toMatchObject([
    {
      metadata: { labels: { release: "true" } },
      spec: {
        endpoints: [{ scheme: "https", tlsConfig: { ca: { secret: { name: "123", key: "ca.crt" } } } }],
      },
    },
  ]);
});

test("a sandbox pool is told where its registry's credentials are mounted", async () => {
  const { containers, volumes } = podsIn(
    await render({ pools: [{ name: "a", driver: "gvisor", registrySecret: "123" }] }),
  ).agent!;
  const { env, volumeMounts } = containers[0]!;
  const { mountPath } = volumeMounts!.find(({ name }) => name === "registry")!;
  expect(env).toContainEqual({ name: "REGISTRY_AUTH_FILE", value: `${mountPath}/auth.json` });
  expect(volumes!.find(({ name }) => name === "registry")).toMatchObject({
    secret: { secretName: "123", items: [{ key: ".dockerconfigjson", path: "auth.json" }] },
  });
});

test("a pool on S3 has its URL, its cache and its Secret's variables, and no claim", async () => {
  const snapshotStore = { url: "s3://bucket/berth", secret: "123", cache: "20Gi" };
  const manifest = await render({ poolDefaults: { snapshotStore } });
  const { args, envFrom } = podsIn(manifest).agent!.containers[0]!;
  expect(args!.filter((arg) => arg.includes("snapshot"))).toEqual([
    "--snapshot-store=s3://bucket/berth",
    "--snapshot-cache=20Gi",
  ]);
  expect(envFrom).toEqual([{ secretRef: { name: "123" } }]);
  expect(manifest).not.toMatch(/ReadWriteMany|name: snapshots/);
});

test("fair shares and a seccomp profile are off until asked for, and only runc is given the profile", async () => {
  const pools = ["runc", "gvisor", "process"].map((driver) => ({ name: driver, driver }));
  const flags = async (values: object) =>
    (await render({ pools, ...values })).match(/--(fair|seccomp)[-=\w]+/g);
  expect(await flags({})).toBeNull();
  const both = await flags({ server: { fairShare: true }, poolDefaults: { seccompProfile: "default" } });
  expect(both!.sort()).toEqual(["--fair-share", "--seccomp-profile=default"]);
});

const external = {
  cluster: { name: "east" },
  server: { enabled: false },
  external: { server: "berth.example:7480", url: "https://berth.example:7481" },
  credentials: { existingSecret: "external" },
};

test.for([
  ["SQLite serves one replica", { server: { replicas: 2 } }],
  ["corrupted on a ReadWriteMany volume", { server: { sqlite: { accessMode: "ReadWriteMany" } } }],
  ["needs external.server", { server: { enabled: false } }],
  ["set external.url", { ...external, external: { server: "berth.example:7480" } }],
  ["set cluster.name", { ...external, cluster: {} }],
  ["that is not default", { ...external, cluster: { name: "default" } }],
  ["/policy/bindings/0/role", { policy: { bindings: [{ role: "owner", subjects: ["token:a"] }] } }],
  ["missing property 'sha256'", { policy: { tokens: [{ name: "a" }] } }],
  ["calls_per_minute", { policy: { limits: { calls_per_minute: 1 } } }],
  ["needs a snapshotStore.url", { poolDefaults: { snapshotStore: { secret: "s3" } } }],
  ["/snapshotStore/url", { poolDefaults: { snapshotStore: { url: "/mnt/snapshots" } } }],
  ["pulls no image", { poolDefaults: { registrySecret: "registry" } }],
  ["policy.limits would have no effect", { ...external, policy: { limits: { calls_per_second: 1 } } }],
  ["names another control plane", { external: external.external }],
  ["cannot read admin.token from the Secret absent", { credentials: { existingSecret: "absent" } }],
  ["must be Berth's own", { cluster: { audience: "https://kubernetes.default.svc" } }],
  [
    "repeats this cluster's issuer",
    { policy: { issuers: [{ name: "cluster", issuer: "https://a.example", audience: "berth" }] } },
  ],
  ["pools need controller.enabled", { controller: { enabled: false } }],
  ["pool a is given twice", { pools: [{ name: "a" }, { name: "a" }] }],
  ["would offer its whole node", { poolDefaults: { resources: { limits: { cpu: null } } } }],
  ["sandbox-classes leaves out", { server: { flags: { "sandbox-classes": "gvisor" } } }],
  ["cannot set the label", { pools: [{ name: "a", labels: { "ate.dev/worker-pool": "b" } }] }],
  ["/pools/0/driver", { pools: [{ name: "a", driver: "docker" }] }],
  ["'insecure' not allowed", { server: { flags: { insecure: "1" } } }],
] as const)("refuses with: %s", async ([message, values]) => {
  await expect(render(values)).rejects.toThrow(message);
});

test("a gateway, and the agents' port that it needs, are opened only when asked for", async () => {
  expect(await render()).not.toMatch(/gateway|BERTH_ACCESS/);
  const { server, agent } = podsIn(await render({ gateway: { enabled: true, domain: "apps.example" } }));
  expect(server!.containers[0]!.args).toEqual(
    expect.arrayContaining(["--gateway-listen=:7482", "--gateway-domain=apps.example"]),
  );
  expect(agent!.containers[0]!.env!.slice(1)).toEqual([
    { name: "BERTH_ACCESS_LISTEN", value: ":7483" },
    { name: "BERTH_ACCESS_ADVERTISE", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
  ]);
});
