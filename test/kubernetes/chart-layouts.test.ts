import type { V1Pod, V1PodDisruptionBudget } from "@kubernetes/client-node";
import { afterAll, beforeAll, expect, test } from "vitest";
import {
  addRoleNode,
  componentOf,
  createSecret,
  helmTest,
  list,
  provision,
  release,
  RESTRICTED,
} from "./chart.js";
import { cluster } from "./cluster.js";

const NODES = { "all-1": "all", "control-1": "control", "control-2": "control", "compute-1": "compute" };
const EXTERNAL = {
  cluster: { name: "east" },
  external: { server: "berth.example:7480", url: "https://berth.example:7481" },
  credentials: { existingSecret: "external" },
};

beforeAll(async () => {
  for (const [name, role] of Object.entries(NODES)) await addRoleNode(name, role);
  // It would attract any pod that lacked its selector.
  await cluster.addNode("untainted");
});

afterAll(async () => {
  for (const name of [...Object.keys(NODES), "untainted"]) await cluster.deleteNode(name);
});

const places = (pods: V1Pod[]) =>
  pods.map((pod) => `${componentOf(pod)} on ${pod.spec!.nodeName!.replace(/-\d$/, "")}`).sort();

test.for([
  ["single-node", {}, { controller: "all", probe: "all", server: "all" }, "all"],
  ["split", {}, { controller: "control", probe: "control", server: "control" }, "compute"],
  ["control-only", {}, { probe: "control", server: "control" }, ""],
  ["compute-only", EXTERNAL, { controller: "compute", probe: "compute" }, "compute"],
] as const)("%s: each pod is admitted as restricted, and bound", async ([layout, values, parts, workers]) => {
  const expected = Object.entries(parts).map(([part, role]) => `${part} on ${role}`);
  if (workers) expected.push(`worker on ${workers}`, `worker on ${workers}`);
  await cluster.createNamespace(layout, RESTRICTED);
  await cluster.helm("install", ...release(layout, values, layout));
  await provision(layout);
  expect(places(await helmTest(layout, expected.length))).toEqual(expected);
});

test("replicas on PostgreSQL are spread and have a budget, and sandbox pools are privileged", async () => {
  const namespace = "replicas";
  await cluster.createNamespace(namespace);
  await createSecret(namespace, "database", { url: "postgres://berth:hidden@db.example/berth" });
  const values = {
    server: { replicas: 2, postgres: { urlSecret: "database", tlsSecret: "database-tls" } },
    pools: [
      { name: "gvisor", driver: "gvisor", replicas: 1 },
      { name: "idle", driver: "runc", replicas: 0 },
    ],
  };
  await cluster.helm("install", ...release(namespace, values, "split"));
  await provision(namespace);
  const pods = await helmTest(namespace, 5);
  const of = (component: string) => pods.filter((pod) => componentOf(pod) === component);

  const servers = of("server").map((pod) => pod.spec!);
  expect(servers.map((spec) => spec.nodeName).sort()).toEqual(["control-1", "control-2"]);
  expect(servers[0]!.topologySpreadConstraints).toMatchObject([
    { topologyKey: "topology.kubernetes.io/zone" },
  ]);
  expect(servers[0]!.volumes!.filter((volume) => volume.persistentVolumeClaim)).toEqual([]);
  expect(servers[0]!.containers[0]!.env).toEqual([
    { name: "BERTH_DB", valueFrom: { secretKeyRef: { name: "database", key: "url" } } },
    { name: "BERTH_SHUTDOWN_DELAY", value: "5s" },
  ]);
  await expect
    .poll(() => list<V1PodDisruptionBudget>(namespace, "poddisruptionbudgets", "/apis/policy/v1"))
    .toMatchObject([{ spec: { maxUnavailable: 1 }, status: { expectedPods: 2 } }]);

  expect(of("worker")[0]!.spec).toMatchObject({
    nodeName: "compute-1",
    automountServiceAccountToken: false,
    containers: [
      {
        image: "berth-sandbox-worker:0.2.0",
        securityContext: { privileged: true, runAsUser: 0 },
        env: [
          { name: "BERTH_NAME" },
          { name: "BERTH_RELAY_HOST", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
        ],
      },
    ],
  });
  const probed = of("probe")[0]!.spec!.containers[0]!.args!.filter((each) => each.startsWith("--pool"));
  expect(probed).toEqual(["--pool=replicas/gvisor"]);
});
