import type { V1Pod } from "@kubernetes/client-node";
import { decodeJwt } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { cluster } from "./cluster.js";

// Other tests would pass for nothing on a control plane that enforced nothing.

const pod = { metadata: { name: "p" }, spec: { containers: [{ name: "main", image: "none" }] } };

test("the control plane enforces Pod Security", async () => {
  await cluster.createNamespace("strict", { "pod-security.kubernetes.io/enforce": "restricted" });
  await expect(cluster.api("POST", "/api/v1/namespaces/strict/pods", pod)).rejects.toThrow(
    "violates PodSecurity",
  );
});

test("a pod is bound to a fake Node, and its token names both", async () => {
  await cluster.addNode("fake");
  onTestFinished(async () => void (await cluster.deleteNode("fake")));
  const pods = "/api/v1/namespaces/default/pods";
  const spec = { ...pod.spec, nodeSelector: { "kubernetes.io/hostname": "fake" } };
  const created = await cluster.api<V1Pod>("POST", pods, { ...pod, spec });
  await expect.poll(async () => (await cluster.api<V1Pod>("GET", `${pods}/p`)).spec?.nodeName).toBe("fake");
  expect(
    decodeJwt(await cluster.tokenFor("default", "default", { audience: "berth", pod: created })),
  ).toMatchObject({
    iss: cluster.url,
    "kubernetes.io": { node: { name: "fake" }, pod: { uid: created.metadata?.uid } },
  });
});
