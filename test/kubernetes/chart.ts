// Installs the chart on the run's control plane, and stands in for a cluster's volume provisioner.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { V1PersistentVolumeClaim, V1Pod, V1Secret } from "@kubernetes/client-node";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { cluster } from "./cluster.js";

const CHART = join(import.meta.dirname, "../../deploy/helm/berth");
export const RESTRICTED = { "pod-security.kubernetes.io/enforce": "restricted" };

/** The arguments that follow `install`, `upgrade` or `template`, for a release named berth. */
export function release(namespace: string, values: object = {}, layout?: string): string[] {
  const file = join(cluster.directory, `values-${randomUUID()}.json`);
  writeFileSync(file, JSON.stringify(values));
  const files = layout ? [join(CHART, "layouts", `${layout}.yaml`), file] : [file];
  return ["berth", CHART, "--namespace", namespace, ...files.flatMap((each) => ["--values", each])];
}

export function documents<Kind>(manifest: string, kind: string): Kind[] {
  const all = parseAllDocuments(manifest).map((each) => each.toJS() as { kind: string } | null);
  return all.filter((each) => each?.kind === kind) as Kind[];
}

export async function list<Item>(namespace: string, resource: string, group = "/api/v1"): Promise<Item[]> {
  return (await cluster.api<{ items: Item[] }>("GET", `${group}/namespaces/${namespace}/${resource}`)).items;
}

export async function readSecret(namespace: string, name: string): Promise<Record<string, string>> {
  const { data } = await cluster.api<V1Secret>("GET", `/api/v1/namespaces/${namespace}/secrets/${name}`);
  return Object.fromEntries(
    Object.entries(data!).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]),
  );
}

export async function createSecret(namespace: string, name: string, stringData: object): Promise<void> {
  await cluster.api("POST", `/api/v1/namespaces/${namespace}/secrets`, { metadata: { name }, stringData });
}

/** Labelled and tainted as the layouts expect. */
export function addRoleNode(name: string, role: string): Promise<void> {
  const key = "berth.dev/role";
  return cluster.addNode(name, { [key]: role }, [{ key, value: role, effect: "NoSchedule" }]);
}

/** The scheduler holds back a pod whose claim is unbound. */
export async function provision(namespace: string): Promise<void> {
  for (const { metadata, spec } of await list<V1PersistentVolumeClaim>(namespace, "persistentvolumeclaims")) {
    const name = `${namespace}-${metadata!.name}`;
    await cluster.api("POST", "/api/v1/persistentvolumes", {
      metadata: { name },
      spec: {
        accessModes: spec!.accessModes,
        capacity: spec!.resources!.requests,
        claimRef: { namespace, name: metadata!.name, uid: metadata!.uid },
        hostPath: { path: `/volumes/${name}` },
      },
    });
  }
}

export const componentOf = (pod: V1Pod) => pod.metadata!.labels!["app.kubernetes.io/component"]!;

export async function boundPods(namespace: string, count: number): Promise<V1Pod[]> {
  const bound = async () => (await list<V1Pod>(namespace, "pods")).filter((pod) => pod.spec!.nodeName);
  await expect.poll(bound).toHaveLength(count);
  return bound();
}

/** Runs `helm test`. Once `count` pods are bound, the probe among them, it reports the probe as ended. */
export async function helmTest(namespace: string, count: number): Promise<V1Pod[]> {
  const [, pods] = await Promise.all([
    cluster.helm("test", "berth", "--namespace", namespace, "--timeout", "90s"),
    boundPods(namespace, count).then(async (bound) => {
      const path = `/api/v1/namespaces/${namespace}/pods/berth-probe/status`;
      await cluster.api("PATCH", path, { status: { phase: "Succeeded" } });
      return bound;
    }),
  ]);
  return pods;
}
