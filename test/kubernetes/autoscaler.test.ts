import { writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import { expect, onTestFailed, onTestFinished, test } from "vitest";
import { createBerthClient } from "../../src/index.js";
import { Driver, hostOf, names, stateOf } from "../support/driver.js";
import { outcome } from "../support/refusals.js";
import { runPod } from "./chart-pod.js";
import {
  boundPods,
  componentOf,
  documents,
  list,
  provision,
  readSecret,
  release,
  RESTRICTED,
} from "./chart.js";
import { cluster } from "./cluster.js";
import { ready } from "./controller-support.js";

const NAMESPACE = "autoscaled";
const PODS = `/api/v1/namespaces/${NAMESPACE}/pods`;
const DEPLOYMENT = `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/berth-pool-default`;
const PROCESS = { sandboxClass: "process" };

const valuesWith = (autoscaling: object) => ({
  cluster: { issuer: cluster.url, apiServer: cluster.url },
  poolDefaults: { replicas: 1, actors: 2, autoscaling },
});
const replicas = async () => (await cluster.api<V1Deployment>("GET", DEPLOYMENT)).spec!.replicas;
const workerPods = async () =>
  (await list<V1Pod>(NAMESPACE, "pods")).filter(
    (pod) => componentOf(pod) === "worker" && !pod.metadata!.deletionTimestamp,
  );
const uidsOf = (pods: V1Pod[]) => pods.map(({ metadata }) => metadata!.uid).sort();

test("a pool grows for refusals, and shrinks by its idle pods alone", { timeout: 480_000 }, async () => {
  await cluster.addNode("autoscaled");
  onTestFinished(async () => void (await cluster.deleteNode("autoscaled")));
  await cluster.createNamespace(NAMESPACE, RESTRICTED);
  await cluster.helm("install", ...release(NAMESPACE, valuesWith({ maxReplicas: 4 })));
  await provision(NAMESPACE);
  const pods = Object.fromEntries((await boundPods(NAMESPACE, 4)).map((pod) => [componentOf(pod), pod]));
  const server = await runPod(pods.server);
  await expect.poll(server.output).toMatch(/"listening".*\n/);
  const { grpc } = JSON.parse(/^.*"listening".*$/m.exec(server.output())![0]);
  const addresses = { [`berth.${NAMESPACE}.svc:7480`]: grpc };
  const run = async (pod: V1Pod, env = {}) => {
    const BERTH_KUBECONFIG = await cluster.kubeconfigFor(NAMESPACE, pod.spec!.serviceAccountName!);
    return runPod(pod, { addresses, env: { BERTH_KUBECONFIG, ...env } });
  };
  const runAutoscaler = (idleTime: string) => {
    const pod = structuredClone(pods.autoscaler);
    pod.spec!.containers[0].args!.push("--interval=1s", `--idle-time=${idleTime}`);
    return run(pod);
  };
  const secret = await readSecret(NAMESPACE, "berth-credentials");
  const ca = join(cluster.directory, "autoscaled-ca.crt");
  writeFileSync(ca, secret["ca.crt"]);
  const berth = new Driver();
  berth.client = createBerthClient({ server: grpc, ca, token: secret["admin.token"] });
  onTestFinished(() => berth.client.close());

  const report = (pod: V1Pod, status: object) =>
    cluster.api("PATCH", `${PODS}/${pod.metadata!.name}/status`, { status });
  /** Plays the kubelet for a Pending pod. */
  async function start(pod: V1Pod) {
    await report(pod, { phase: "Running", podIP: "127.0.0.1", ...ready(true) });
    // Stands for the claim that the pods share. An absolute path might be taken for one of their mounts.
    pod.spec!.containers[0].args!.push(
      `--snapshot-dir=${relative(".", join(cluster.directory, "autoscaled-snapshots"))}`,
    );
    await expect.poll((await runPod(pod, { addresses })).output).toContain("registered");
  }
  async function startPending(total: number) {
    await expect
      .poll(async () => (await workerPods()).filter(({ spec }) => spec!.nodeName))
      .toHaveLength(total);
    for (const pod of await workerPods()) if (pod.status!.phase === "Pending") await start(pod);
  }
  await run(pods.controller);
  await startPending(1);
  let autoscaler = await runAutoscaler("1h");
  onTestFailed(() => console.error(autoscaler.output()));

  // Two actors fit. Five more need three more workers of two slots, and no caller waits in the queue.
  const containers = [{ name: "app", command: ["/bin/sleep", "600"] }];
  await berth.runnableTemplate("web", { sandboxConfig: PROCESS, containers });
  const actors = names("a", 7);
  onTestFinished(
    async () =>
      void (await Promise.allSettled(actors.map((name) => berth.deleteActor(name, { anyState: true })))),
  );
  for (const name of actors.slice(0, 2)) await berth.runningActor(name);
  for (const name of actors.slice(2)) expect(await outcome(berth.runningActor(name))).toBe("FLEET_FULL");
  await expect.poll(replicas).toBe(4);
  await startPending(4);
  for (const name of actors) await berth.resume(name);

  await cluster.helm("upgrade", ...release(NAMESPACE, valuesWith({ maxReplicas: 4 })));
  expect(await replicas()).toBe(4);

  // Left to itself, Kubernetes would delete the newest pods, and two of those stay in use here.
  const oldest = pods.worker.metadata!.uid;
  const hosts = await Promise.all(actors.map(async (name) => hostOf(await berth.getActor(name))));
  const [busy, holding] = [...new Set(hosts)].filter((uid) => uid !== oldest);
  const [running, paused] = [busy, holding].map((uid) => actors[hosts.indexOf(uid)]);
  for (const name of actors) if (name !== running && name !== paused) await berth.suspend(name);
  await berth.pause(paused);

  const holdingPod = (await workerPods()).find(({ metadata }) => metadata!.uid === holding)!;
  await report(holdingPod, ready(false));
  await autoscaler.kill();
  autoscaler = await runAutoscaler("1s");
  await expect.poll(autoscaler.output).toContain(`pod ${holdingPod.metadata!.name} is not Ready`);
  expect(await replicas()).toBe(4);
  await report(holdingPod, ready(true));
  await expect.poll(async () => uidsOf(await workerPods())).toEqual([busy, holding].sort());
  await expect.poll(autoscaler.output).toContain("1 holding a paused actor's snapshot");
  expect(await replicas()).toBe(2);
  expect(stateOf(await berth.getActor(running))).toBe("RUNNING");
  expect(hostOf(await berth.resume(paused))).toBe(holding);

  // A worker that someone else has retired goes too, without the wait.
  await autoscaler.kill();
  await berth.suspend(paused);
  await berth.client.capacity.retireWorkers({ ...PROCESS, count: 1 });
  autoscaler = await runAutoscaler("1h");
  await expect.poll(async () => uidsOf(await workerPods())).toEqual([busy]);
  expect(stateOf(await berth.getActor(running))).toBe("RUNNING");
});

test("the chart renders an autoscaler only on request, and passes on the variables for tracing", async () => {
  const render = (values: object) => cluster.helm("template", ...release("values", values));
  expect(await render({})).not.toMatch(/autoscale|OTEL_/);
  await expect(render({ poolDefaults: { autoscaling: { maxReplicas: 1 } } })).rejects.toThrow(
    "below its replicas",
  );
  await expect(render({ tracing: { env: { NODE_OPTIONS: "x" } } })).rejects.toThrow("NODE_OPTIONS");

  const manifest = await render({
    pools: [{ name: "fixed" }, { name: "elastic", replicas: 0, autoscaling: { maxReplicas: 9 } }],
    tracing: { env: { OTEL_RESOURCE_ATTRIBUTES: "a=b,c={d}" }, headersSecret: "otlp" },
  });
  const specs = Object.fromEntries(
    documents<V1Deployment>(manifest, "Deployment").map(({ metadata, spec }) => [metadata!.name, spec!]),
  );
  const containerOf = (name: string) => specs[name].template.spec!.containers[0];
  expect(Object.keys(specs).filter((name) => name.includes("autoscaler"))).toEqual([
    "berth-autoscaler-elastic",
  ]);
  expect(containerOf("berth-autoscaler-elastic").args).toEqual(
    expect.arrayContaining(["--min=0", "--max=9"]),
  );
  expect([specs["berth-pool-fixed"].replicas, specs["berth-pool-elastic"].replicas]).toEqual([2, undefined]);
  for (const name of ["berth-server", "berth-pool-fixed"]) {
    expect(containerOf(name).env!.filter((each) => each.name.startsWith("OTEL_"))).toEqual([
      { name: "OTEL_RESOURCE_ATTRIBUTES", value: "a=b,c={d}" },
      { name: "OTEL_EXPORTER_OTLP_HEADERS", valueFrom: { secretKeyRef: { name: "otlp", key: "headers" } } },
    ]);
  }
});
