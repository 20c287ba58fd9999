import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { WorkerState } from "../../src/index.js";
import { runCli } from "../cli/run-cli.js";
import { startProxy } from "../support/proxy.js";
import { cluster } from "./cluster.js";
import { writeKubeconfig } from "./control-plane.js";
import {
  allWorkers,
  at,
  Namespace,
  POOL,
  ready,
  startController,
  stateOf,
  test,
} from "./controller-support.js";

const MARK = { "berth.dev/cluster": "default" };

const restarts = (counts: Record<string, number>) => ({
  containerStatuses: Object.entries(counts).map(([name, restartCount]) => ({ name, restartCount })),
});

test("a worker follows its pod from its first address to its deletion", async ({
  berth,
  pods,
  start,
  becomes,
}) => {
  const controller = await start();
  const uid = await pods.pending("p", { ...POOL, zone: "a" });
  const unlabelled = await pods.running("bystander", {});
  await becomes(await pods.running("later"), "ACTIVE");
  expect([await stateOf(berth, uid), await stateOf(berth, unlabelled)]).toEqual(["absent", "absent"]);

  await pods.report("p", at("10.0.0.7", "fd00::7"));
  await becomes(uid, "UNAVAILABLE");
  const worker = await berth.getWorker(uid);
  expect(worker).toMatchObject({
    workerNamespace: pods.name,
    workerPool: "general",
    workerPod: "p",
    workerPodUid: uid,
    nodeName: "n1",
    ips: ["10.0.0.7", "fd00::7"],
    labels: { ...POOL, ...MARK, zone: "a" },
    epoch: 1n,
  });
  expect(worker.status!.defaultRuntime).toBeUndefined();

  await pods.report("p", ready(true));
  await becomes(uid, "ACTIVE");
  await pods.report("p", { ...ready(false), ...restarts({ sidecar: 9, agent: 2 }) });
  await expect.poll(async () => (await berth.getWorker(uid)).epoch).toBe(3n);
  expect(await stateOf(berth, uid)).toBe("UNAVAILABLE");
  await pods.label("p", { zone: "b" });
  await pods.report("p", ready(true));
  await becomes(uid, "ACTIVE");
  expect((await berth.getWorker(uid)).labels.zone).toBe("b");

  await pods.terminate("p");
  await becomes(uid, "DRAINING");
  await pods.remove("p");
  await becomes(uid, "absent");
  expect(await controller.health("/readyz")).toBe("200 ok");
  expect(await controller.kill("SIGTERM")).toBe(0);
  expect(controller.log).not.toMatch(/warn/i);
});

test("pods that end, move, leave their pool or have odd labels", async ({ berth, pods, start, becomes }) => {
  const controller = await start();
  for (const phase of ["Succeeded", "Failed"]) {
    const uid = await pods.running(phase.toLowerCase());
    await becomes(uid, "ACTIVE");
    await pods.report(phase.toLowerCase(), { phase });
    await becomes(uid, "absent");
  }

  const uid = await pods.running("p");
  await becomes(uid, "ACTIVE");
  await pods.report("p", at("10.0.0.2"));
  await expect.poll(async () => (await berth.getWorker(uid)).ips).toEqual(["10.0.0.2"]);
  await pods.label("p", { "ate.dev/worker-pool": null });
  await becomes(uid, "UNAVAILABLE");

  await pods.running("refused", { "ate.dev/worker-pool": "Not_A_Pool" });
  await controller.shows("refused: ");
  const many = Object.fromEntries(Array.from({ length: 63 }, (_, index) => [`a${100 + index}`, "x"]));
  const crowded = await pods.running("crowded", { ...POOL, ...many, "berth.dev/cluster": "forged" });
  await becomes(crowded, "ACTIVE");
  expect((await berth.getWorker(crowded)).labels).toMatchObject({ ...POOL, ...MARK, a161: "x" });
  await controller.shows("without the labels a162, berth.dev/cluster");
  expect(controller.log).not.toContain("trying again");
});

test("a restart catches up, and touches only its own workers", async ({ berth, pods, start, becomes }) => {
  const first = await start();
  const [kept, gone, replaced] = await Promise.all(
    ["kept", "gone", "replaced"].map((name) => pods.running(name)),
  );
  for (const uid of [kept, gone, replaced]) await becomes(uid, "ACTIVE");
  await first.kill("SIGKILL");

  const before = await berth.getWorker(kept);
  const create = (name: string, changes: object) =>
    berth.control.createWorker({
      worker: {
        metadata: { name },
        workerNamespace: pods.name,
        workerPod: "x",
        workerPodUid: name,
        labels: MARK,
        ...changes,
      },
    });
  const foreign = [
    await create(randomUUID(), { labels: POOL }),
    await create(randomUUID(), { labels: { "berth.dev/cluster": "east" } }),
    await create(randomUUID(), { workerNamespace: "elsewhere" }),
    await create("by-hand", { workerPodUid: "" }),
    await create(await pods.running("taken"), { workerPod: "taken", labels: {} }),
  ];
  await pods.remove("gone");
  await pods.remove("replaced");
  const successor = await pods.running("replaced");

  const second = await start();
  await becomes(successor, "ACTIVE");
  await becomes(gone, "absent");
  await becomes(replaced, "absent");
  await second.shows("left alone");
  for (const worker of [before, ...foreign])
    expect(await berth.getWorker(worker.metadata!.name)).toEqual(worker);
  expect(second.log).not.toContain("trying again");
});

test("two copies agree, and one carries on alone", async ({ berth, pods, start, becomes }) => {
  const copies = await Promise.all([start("--resync", "1s"), start("--resync", "1s")]);
  const names = Array.from({ length: 12 }, (_, index) => `p${index}`);
  const uids = await Promise.all(
    names.map(async (name, index) => {
      const uid = await pods.running(name);
      for (let agent = 1; agent <= 4; agent++)
        await pods.report(name, { ...ready((agent + index) % 2 === 0), ...restarts({ agent }) });
      return uid;
    }),
  );
  const seen = () =>
    Promise.all(uids.map(async (uid) => [await stateOf(berth, uid), (await berth.getWorker(uid)).epoch]));
  await expect.poll(seen).toEqual(uids.map((_, index) => [index % 2 === 0 ? "ACTIVE" : "UNAVAILABLE", 5n]));
  for (const { log } of copies) expect(log).not.toMatch(/WARN|deleted/);

  await copies[0].kill("SIGKILL");
  await berth.control.markWorkerAvailable({ worker: { name: uids[1] } });
  await becomes(uids[1], "UNAVAILABLE");
  await pods.remove("p0");
  await becomes(uids[0], "absent");
});

test("outages of the API server and of Berth delete nothing, and are caught up on", async ({
  berth,
  pods,
  start,
  becomes,
}) => {
  const controller = await start();
  const uid = await pods.running("p");
  await becomes(uid, "ACTIVE");
  const before = await berth.getWorker(uid);

  onTestFinished(cluster.startApiServer);
  await cluster.stopApiServer();
  await expect.poll(() => controller.health("/readyz")).toMatch(/^503 Kubernetes.*ECONNREFUSED/);
  expect(await controller.health("/healthz")).toBe("200 ok");
  await cluster.startApiServer();
  await expect.poll(() => controller.health("/readyz")).toBe("200 ok");
  await becomes(await pods.running("after"), "ACTIVE");
  expect(await berth.getWorker(uid)).toEqual(before);

  await berth.stop();
  await pods.remove("p");
  await controller.shows(`${uid}: trying again: Berth`);
  await berth.restartInPlace();
  await becomes(uid, "absent");
});

test("a watch that falls silent is replaced", async ({ pods, start, becomes }) => {
  const proxy = await startProxy(Number(new URL(cluster.url).port));
  onTestFinished(() => proxy.close());
  const { token } = JSON.parse(readFileSync(pods.kubeconfig, "utf8")).users[0].user;
  const path = join(cluster.directory, "proxied.kubeconfig");
  writeKubeconfig(path, `https://127.0.0.1:${proxy.port}`, cluster.caFile, token);
  const controller = await start("--kubeconfig", path, "--resync", "2s");

  proxy.stall();
  const uid = await pods.running("p");
  await expect.poll(() => controller.health("/readyz")).toMatch(/^503 .*no complete answer/);
  proxy.resume();
  await becomes(uid, "ACTIVE");
});

test("with no namespace it watches them all", async ({ berth, pods, becomes }) => {
  const other = await new Namespace().create();
  const uids = [await pods.running("p"), await other.running("p")];
  await startController(berth, ["--kubeconfig", cluster.kubeconfig, "--cluster", "all"]);
  for (const uid of uids) await becomes(uid, "ACTIVE");
});

test.for([
  ["", 1, "name a cluster with --kubeconfig"],
  ["--kubeconfig absent.kubeconfig", 2, "--kubeconfig needs --cluster"],
  [
    "--kubeconfig absent.kubeconfig --cluster east",
    1,
    "cannot read the kubeconfig absent.kubeconfig: ENOENT",
  ],
  ["--namespace a/b", 2, "lower-case letters"],
  ["--health-listen 7482", 2, "Use HOST:PORT"],
] as const)("controller %s does not start", async ([flags, code, why], { shared }) => {
  expect(await runCli(`controller --server ${shared.grpcAddress} ${flags}`)).toMatchObject({
    code,
    stderr: expect.stringContaining(why),
  });
});

test("1,000 pods become workers", async ({ berth, pods, start }) => {
  const names = Array.from({ length: 1000 }, (_, index) => `p${index}`).values();
  const uids: string[] = [];
  await Promise.all(
    Array.from({ length: 16 }, async () => {
      for (const name of names) uids.push(await pods.running(name));
    }),
  );

  const startedMs = performance.now();
  const controller = await start();
  await expect.poll(() => controller.log.match(/created at/g)?.length).toBe(1000);
  console.log(
    `1,000 pods became workers ${((performance.now() - startedMs) / 1000).toFixed(1)} s after the controller was started`,
  );
  const active = (await allWorkers(berth)).filter(({ status }) => status!.state === WorkerState.ACTIVE);
  expect(active.map(({ workerPodUid }) => workerPodUid).sort()).toEqual(uids.sort());
});
