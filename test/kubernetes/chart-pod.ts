// Does the part of a kubelet's job that needs no container: it runs a pod's command on its volumes' files.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { V1ConfigMap, V1Pod, V1Volume } from "@kubernetes/client-node";
import { onTestFinished } from "vitest";
import { MAIN } from "../support/serve.js";
import { readSecret } from "./chart.js";
import { cluster } from "./cluster.js";

async function filesOf(
  pod: V1Pod,
  { secret, configMap, projected }: V1Volume,
): Promise<Record<string, string>> {
  const namespace = pod.metadata!.namespace!;
  const readMap = async (name?: string) =>
    (await cluster.api<V1ConfigMap>("GET", `/api/v1/namespaces/${namespace}/configmaps/${name}`)).data!;
  if (configMap) return readMap(configMap.name);
  if (secret) {
    const data = await readSecret(namespace, secret.secretName!);
    return Object.fromEntries(secret.items!.map(({ key, path }) => [path, data[key]!]));
  }
  const files: Record<string, string> = {};
  for (const { configMap: map, serviceAccountToken: token } of projected?.sources ?? []) {
    if (map) Object.assign(files, await readMap(map.name));
    if (token) {
      const account = pod.spec!.serviceAccountName!;
      files[token.path] = await cluster.tokenFor(namespace, account, { audience: token.audience, pod });
    }
  }
  return files;
}

interface Changes {
  /** The loopback address that takes the place of each of the Service's. */
  readonly addresses?: Record<string, string>;
  readonly env?: Record<string, string>;
  /** Other contents for mounted files, by name. */
  readonly files?: Record<string, string>;
}

/** Mounts move under a scratch directory, and listeners to free loopback ports. It is killed when the test ends. */
export async function runPod(pod: V1Pod, { addresses = {}, env = {}, files = {} }: Changes = {}) {
  const container = pod.spec!.containers[0]!;
  const root = mkdtempSync(join(cluster.directory, "pod-"));
  const mounted = new RegExp(
    `(?<=^|[= ])(${container.volumeMounts!.map((each) => each.mountPath).join("|")})/`,
    "g",
  );
  const moved = (text: string) => text.replace(mounted, `${root}$1/`);

  for (const { name, mountPath } of container.volumeMounts!) {
    mkdirSync(root + mountPath, { recursive: true });
    const volume = pod.spec!.volumes!.find((each) => each.name === name)!;
    for (const [file, text] of Object.entries(await filesOf(pod, volume)))
      writeFileSync(join(root, mountPath, file), files[file] ?? moved(text));
  }
  const fields: Record<string, string> = { "metadata.uid": pod.metadata!.uid! };
  const variables = (container.env ?? []).map(({ name, value, valueFrom }) => [
    name,
    moved(value ?? fields[valueFrom!.fieldRef!.fieldPath]!),
  ]);
  const args = container.args!.map((each) =>
    moved(each)
      .replace(/listen=:\d+$/, "listen=127.0.0.1:0")
      .replace(/[-.\w]+\.svc:\d+$/, (address) => {
        if (!addresses[address]) throw new Error(`nothing on loopback stands for ${address}`);
        return addresses[address];
      }),
  );

  const child = spawn(process.execPath, [MAIN, ...args], {
    env: { ...Object.fromEntries(variables), ...env },
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding("utf8").on("data", (text) => (output += text));
  const ended = once(child, "close").then(([code]) => ({ code, output }));
  const kill = () => (child.kill("SIGKILL"), ended);
  onTestFinished(async () => void (await kill()));
  return { output: () => output, ended, kill };
}
