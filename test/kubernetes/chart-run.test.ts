import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Code } from "@connectrpc/connect";
import type { V1Pod } from "@kubernetes/client-node";
import { expect, onTestFinished, test } from "vitest";
import { WorkerState } from "../../gen/ateapi/worker_pb.js";
import { createBerthClient } from "../../src/client/client.js";
import { runPod } from "./chart-pod.js";
import {
  addRoleNode,
  boundPods,
  componentOf,
  createSecret,
  documents,
  list,
  provision,
  readSecret,
  release,
} from "./chart.js";
import { cluster } from "./cluster.js";

const [HOME, AWAY] = ["run-home", "run-away"];
const SERVICE = `berth.${HOME}.svc`;

async function install(namespace: string, layout: string, values: object, count: number) {
  await cluster.helm("install", ...release(namespace, { ...values, poolDefaults: { replicas: 1 } }, layout));
  await provision(namespace);
  const hooks = documents<V1Pod>(
    await cluster.helm("get", "hooks", "berth", "--namespace", namespace),
    "Pod",
  );
  const pods = [...(await boundPods(namespace, count)), ...hooks];
  return Object.fromEntries(pods.map((pod) => [componentOf(pod), pod]));
}

async function startWorker(pods: Record<string, V1Pod>, addresses: Record<string, string>) {
  const { namespace, name } = pods.worker!.metadata!;
  const BERTH_KUBECONFIG = await cluster.kubeconfigFor(
    namespace!,
    pods.controller!.spec!.serviceAccountName!,
  );
  const controller = await runPod(pods.controller!, { addresses, env: { BERTH_KUBECONFIG } });
  await runPod(pods.worker!, { addresses });
  await cluster.api("PATCH", `/api/v1/namespaces/${namespace}/pods/${name}/status`, {
    status: { phase: "Running", podIP: "127.0.0.1", conditions: [{ type: "Ready", status: "True" }] },
  });
  return controller;
}

test("the pods' own commands make a working fleet, which a compute-only release joins and leaves", async () => {
  for (const role of ["control", "compute"]) {
    await addRoleNode(`run-${role}`, role);
    onTestFinished(async () => void (await cluster.deleteNode(`run-${role}`)));
  }
  for (const namespace of [HOME, AWAY]) await cluster.createNamespace(namespace);
  const account = `jwt:cluster:system:serviceaccount:${AWAY}:berth`;
  const bindings = [
    { role: "controller", subjects: [`${account}-controller`] },
    { role: "agent", subjects: [`${account}-worker`] },
  ];
  const values = {
    cluster: { issuer: cluster.url, apiServer: cluster.url },
    policy: { bindings, limits: { calls_per_second: 2_000_000 } },
    server: { flags: { placement: "pack", "worker-grace": "45s", "sandbox-classes": "process,gvisor" } },
  };
  const home = await install(HOME, "split", values, 3);
  const secret = await readSecret(HOME, "berth-credentials");

  const server = await runPod(home.server!);
  await expect.poll(server.output).toMatch(/"listening".*\n/);
  const { grpc, http } = JSON.parse(/^.*"listening".*$/m.exec(server.output())![0]);
  const addresses = { [`${SERVICE}:7480`]: grpc, [`${SERVICE}:7481`]: http };
  const probe = async (pod: V1Pod, files = {}) => (await runPod(pod, { addresses, files })).ended;
  const failure = (pattern: RegExp) => ({ code: 1, output: expect.stringMatching(pattern) });
  expect(await probe(home.probe!)).toEqual(failure(/run-home\/default/));

  await startWorker(home, addresses);
  await createSecret(AWAY, "home", { "ca.crt": secret["ca.crt"], "probe.token": secret["probe.token"] });
  const external = { server: `${SERVICE}:7480`, url: `https://${SERVICE}:7481` };
  const away = await install(
    AWAY,
    "compute-only",
    { cluster: { name: "east" }, external, credentials: { existingSecret: "home" } },
    2,
  );
  const awayController = await startWorker(away, addresses);

  const ca = join(cluster.directory, "run-ca.crt");
  writeFileSync(ca, secret["ca.crt"]!);
  const as = (token?: string) => {
    const client = createBerthClient({ server: grpc, ca, token });
    onTestFinished(() => client.close());
    return client.control;
  };
  const admin = as(secret["admin.token"]);
  for (const [name, { worker }] of Object.entries({ default: home, east: away })) {
    const { uid, namespace } = worker!.metadata!;
    await expect
      .poll(async () => (await admin.listWorkers({})).workers.find((each) => each.metadata!.name === uid))
      .toMatchObject({
        workerNamespace: namespace,
        nodeName: "run-compute",
        labels: { "berth.dev/cluster": name },
        status: { state: WorkerState.ACTIVE, defaultRuntime: { sandboxClass: "process" } },
      });
  }

  const token = (audience?: string) => cluster.tokenFor(HOME, "berth-worker", { audience, pod: home.worker });
  const refusal = (caller?: string) =>
    as(caller)
      .listWorkers({})
      .catch((error) => error.code);
  expect(await refusal()).toBe(Code.Unauthenticated);
  expect(await refusal(await token())).toBe(Code.Unauthenticated);
  expect(await refusal(await token("berth"))).toBe(Code.PermissionDenied);
  const review = { spec: { token: await token("berth") } };
  expect(await cluster.api("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review)).toMatchObject({
    status: { error: expect.stringContaining("audience") },
  });

  for (const pods of [home, away]) expect(await probe(pods.probe!)).toMatchObject({ code: 0 });
  expect(await probe(home.probe!, { "probe.token": "another" })).toEqual(failure(/401/));

  // With no kubelet, the test stops the controller, runs the hook's pod, and ends the pods.
  await awayController.kill();
  const uninstalled = cluster.helm("uninstall", "berth", "--namespace", AWAY);
  const cleanupPod = async () =>
    (await list<V1Pod>(AWAY, "pods")).find((pod) => componentOf(pod) === "cleanup");
  await expect.poll(cleanupPod).toMatchObject({ spec: { nodeName: "run-compute" } });
  const hook = (await cleanupPod())!;
  const BERTH_KUBECONFIG = await cluster.kubeconfigFor(AWAY, hook.spec!.serviceAccountName!);
  const cleanup = await runPod(hook, { addresses, env: { BERTH_KUBECONFIG } });
  await expect.poll(cleanup.output).toContain("draining");
  const pods = `/api/v1/namespaces/${AWAY}/pods`;
  await cluster.api("DELETE", `${pods}/${away.worker!.metadata!.name}?gracePeriodSeconds=0`);
  expect(await cleanup.ended).toMatchObject({ code: 0 });
  expect((await admin.listWorkers({})).workers).toMatchObject([{ workerNamespace: HOME }]);
  await cluster.api("PATCH", `${pods}/${hook.metadata!.name}/status`, { status: { phase: "Succeeded" } });
  await uninstalled;
  expect(await list(AWAY, "serviceaccounts")).toMatchObject([{ metadata: { name: "default" } }]);
  expect(await list(AWAY, "roles", "/apis/rbac.authorization.k8s.io/v1")).toEqual([]);

  await server.kill();
  home.probe!.spec!.containers[0]!.args!.push("--timeout=1s");
  expect(await probe(home.probe!)).toEqual(failure(/ECONNREFUSED/));
});
