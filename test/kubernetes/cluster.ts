// What a test does with the run's control plane. Files share it, one after another.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import type { V1Pod, V1Taint } from "@kubernetes/client-node";
import { inject } from "vitest";
import { writeKubeconfig } from "./control-plane.js";

const plane = inject("controlPlane");
const ca = readFileSync(plane.caFile);

/** Calls the API server as an administrator, and throws unless it agrees. A PATCH is a merge patch. */
async function api<Answer = unknown>(method: string, path: string, body?: unknown): Promise<Answer> {
  const headers = {
    authorization: `Bearer ${plane.adminToken}`,
    "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
  };
  return new Promise((resolve, reject) => {
    request(plane.url + path, { method, headers, ca }, (response) => {
      text(response)
        .then((answer) => {
          if (response.statusCode! >= 300)
            throw new Error(`${method} ${path}: ${response.statusCode} ${answer}`);
          resolve(JSON.parse(answer) as Answer);
        })
        .catch(reject);
    })
      .on("error", reject)
      .end(body === undefined ? undefined : JSON.stringify(body));
  });
}

/** Runs helm as an administrator, and gives what it printed. */
async function helm(...args: string[]): Promise<string> {
  const env = { PATH: process.env.PATH, HOME: plane.directory, KUBECONFIG: plane.kubeconfig };
  return (await promisify(execFile)("helm", args, { env })).stdout;
}

/** Pods can be created as soon as this returns. Labels such as Pod Security's go on the namespace. */
async function createNamespace(name: string, labels: Record<string, string> = {}): Promise<void> {
  await api("POST", "/api/v1/namespaces", { metadata: { name, labels } });
  // The controller manager does this too, but late after an outage.
  await api("POST", `/api/v1/namespaces/${name}/serviceaccounts`, { metadata: { name: "default" } }).catch(
    (error: Error) => {
      if (!error.message.includes("AlreadyExists")) throw error;
    },
  );
}

/** A Ready Node with no machine behind it. Nodes are shared by all files, so delete it afterwards. */
async function addNode(
  name: string,
  labels: Record<string, string> = {},
  taints: V1Taint[] = [],
): Promise<void> {
  const capacity = { cpu: "64", memory: "256Gi", "ephemeral-storage": "1Ti", pods: "250" };
  await api("POST", "/api/v1/nodes", {
    metadata: { name, labels: { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", ...labels } },
    spec: { taints },
    status: { capacity, allocatable: capacity, conditions: [{ type: "Ready", status: "True" }] },
  });
}

/** A service account's token, as a kubelet would project it if a pod is given. */
async function tokenFor(
  namespace: string,
  account: string,
  { audience, pod }: { audience?: string; pod?: V1Pod } = {},
): Promise<string> {
  const spec = {
    audiences: audience ? [audience] : [],
    boundObjectRef: pod && {
      apiVersion: "v1",
      kind: "Pod",
      name: pod.metadata?.name,
      uid: pod.metadata?.uid,
    },
  };
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
  return (await api<{ status: { token: string } }>("POST", path, { spec })).status.token;
}

/** Writes a kubeconfig that has only a service account's rights, and gives its path. */
async function kubeconfigFor(namespace: string, account: string): Promise<string> {
  const path = join(plane.directory, `${namespace}.${account}.kubeconfig`);
  return writeKubeconfig(path, plane.url, plane.caFile, await tokenFor(namespace, account));
}

async function switchApiServer(action: "stop" | "start"): Promise<void> {
  const response = await fetch(`${plane.switchUrl}/${action}`, { method: "POST" });
  if (!response.ok) throw new Error(await response.text());
}

export const cluster = {
  ...plane,
  api,
  helm,
  createNamespace,
  addNode,
  deleteNode: (name: string) => api("DELETE", `/api/v1/nodes/${name}`),
  tokenFor,
  kubeconfigFor,
  /** Kills it, as a crash would. */
  stopApiServer: () => switchApiServer("stop"),
  /** On the same port, with the same data. It returns once the server is ready. */
  startApiServer: () => switchApiServer("start"),
};
