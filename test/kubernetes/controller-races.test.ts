// Orders of events that a running controller meets only by chance, forced on one pod's turn.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { PodApi } from "../../src/kubernetes/pod-api.js";
import { syncPod } from "../../src/kubernetes/sync-pod.js";
import type { Berth } from "../support/berth.js";
import { cluster } from "./cluster.js";
import { type Namespace, ready, stateOf, test } from "./controller-support.js";

const { signal } = new AbortController();

/** A Ready pod `p` that has its worker. */
async function followedPod(berth: Berth, { name: namespace }: Namespace, uid: string) {
  const api = new PodApi(cluster.kubeconfig, namespace);
  onTestFinished(() => api.dropConnections());
  const log = { info() {}, warn() {} };
  const sync = (pods = api) =>
    syncPod(
      { namespace, name: "p", uid },
      { client: berth.client, pods, scope: { cluster: "default" }, log, signal },
    );
  await sync();
  const get = api.get.bind(api);
  /** Runs `action` between the next read of the pod and whatever is done about it. */
  const afterNextRead = (action: () => Promise<unknown>) =>
    vi.spyOn(api, "get").mockImplementationOnce(async (ref) => {
      const pod = await get(ref, signal);
      await action();
      return pod;
    });
  return { api, sync, afterNextRead };
}

test("a mark made on a stale read is taken back", async ({ berth, pods }) => {
  const uid = await pods.running("p");
  const { sync, afterNextRead } = await followedPod(berth, pods, uid);
  await berth.control.markWorkerUnavailable({ worker: { name: uid } });
  afterNextRead(() => pods.report("p", ready(false)));
  await sync();
  expect(await stateOf(berth, uid)).toBe("UNAVAILABLE");
});

test("a deletion spares a worker that has since been made anew", async ({ berth, pods }) => {
  const uid = await pods.running("p");
  const { sync, afterNextRead } = await followedPod(berth, pods, uid);
  await pods.remove("p");
  afterNextRead(async () => {
    await berth.control.deleteWorker({ worker: { name: uid } });
    await berth.worker(uid);
  });
  await expect(sync()).rejects.toThrow("aborted");
  expect(await stateOf(berth, uid)).toBe("ACTIVE");
});

test("only the API server's own NotFound says that a pod is gone", async ({ berth, pods }) => {
  const uid = await pods.running("p");
  const { api, sync } = await followedPod(berth, pods, uid);
  const proxy = createServer((_, response) => response.writeHead(404).end("no such route"));
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close().closeAllConnections());
  const server = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const path = join(cluster.directory, "lost.kubeconfig");
  const config = {
    clusters: [{ name: "lost", cluster: { server, "insecure-skip-tls-verify": true } }],
    contexts: [{ name: "lost", context: { cluster: "lost" } }],
    "current-context": "lost",
  };
  writeFileSync(path, JSON.stringify(config));

  await expect(sync(new PodApi(path, pods.name))).rejects.toThrow("status 404");
  const powerless = await cluster.kubeconfigFor(pods.name, "default");
  await expect(sync(new PodApi(powerless, pods.name))).rejects.toThrow("status 403");
  expect(await stateOf(berth, uid)).toBe("ACTIVE");
  expect(await api.get({ namespace: "deleted", name: "p", uid }, signal)).toBeUndefined();
});
