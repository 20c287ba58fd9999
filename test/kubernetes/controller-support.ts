import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import type { KubernetesObject, V1Pod } from "@kubernetes/client-node";
import { expect, onTestFinished } from "vitest";
import { parseAllDocuments } from "yaml";
import { listPages, reasonOf, type Worker, WorkerState } from "../../src/index.js";
import { type Berth, test as base } from "../support/berth.js";
import { MAIN } from "../support/serve.js";
import { cluster } from "./cluster.js";

const CHART = fileURLToPath(new URL("../../deploy/helm/berth", import.meta.url));
const RBAC = "/apis/rbac.authorization.k8s.io/v1";
const RIGHTS = { ServiceAccount: "/api/v1", Role: RBAC, RoleBinding: RBAC };

export const POOL = { "ate.dev/worker-pool": "general" };
export const ready = (is: boolean) => ({ conditions: [{ type: "Ready", status: is ? "True" : "False" }] });
export const at = (...ips: string[]) => ({ podIP: ips[0], podIPs: ips.map((ip) => ({ ip })) });

/** A namespace in which the test plays the kubelet. */
export class Namespace {
  readonly name = `pods-${randomUUID().slice(0, 8)}`;
  readonly #pods = `/api/v1/namespaces/${this.name}/pods`;
  /** Has the rights that the chart gives its controller, and no others. */
  kubeconfig = "";

  async create() {
    await cluster.createNamespace(this.name);
    const only = ["--show-only", "templates/controller.yaml"];
    const rendered = await cluster.helm("template", "berth", CHART, "--namespace", this.name, ...only);
    const objects = parseAllDocuments(rendered).map((document) => document.toJS() as KubernetesObject);
    const ofKind = (wanted: string) => objects.find(({ kind }) => kind === wanted)!;
    for (const [kind, group] of Object.entries(RIGHTS))
      await cluster.api("POST", `${group}/namespaces/${this.name}/${kind.toLowerCase()}s`, ofKind(kind));
    this.kubeconfig = await cluster.kubeconfigFor(this.name, ofKind("ServiceAccount").metadata!.name!);
    return this;
  }

  /** Gives the pod's uid. */
  async pending(name: string, labels: Record<string, string> = POOL) {
    const containers = ["agent", "sidecar"].map((name) => ({ name, image: "none" }));
    const pod = { metadata: { name, labels }, spec: { nodeName: "n1", containers } };
    return (await cluster.api<V1Pod>("POST", this.#pods, pod)).metadata!.uid!;
  }

  async running(name: string, labels?: Record<string, string>) {
    const uid = await this.pending(name, labels);
    await this.report(name, { phase: "Running", ...at("10.0.0.1"), ...ready(true) });
    return uid;
  }

  report(name: string, status: object) {
    return cluster.api("PATCH", `${this.#pods}/${name}/status`, { status });
  }

  label(name: string, labels: Record<string, string | null>) {
    return cluster.api("PATCH", `${this.#pods}/${name}`, { metadata: { labels } });
  }

  /** With no kubelet to finish the job, the pod stays terminating. */
  terminate(name: string) {
    return cluster.api("DELETE", `${this.#pods}/${name}`);
  }

  remove(name: string) {
    return cluster.api("DELETE", `${this.#pods}/${name}?gracePeriodSeconds=0`);
  }
}

/** A real `berth controller`, once it is watching. It is killed when the test ends. */
export async function startController(berth: Berth, flags: string[], env: Record<string, string> = {}) {
  const args = [
    MAIN,
    "controller",
    "--server",
    berth.grpcAddress,
    "--health-listen",
    "127.0.0.1:0",
    ...flags,
  ];
  const child = spawn(process.execPath, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "close").then(([code]) => code);
  const controller = {
    log: "",
    kill: (signal: NodeJS.Signals) => (child.kill(signal), exited),
    shows: (text: string) => expect.poll(() => controller.log).toContain(text),
    async health(path: string) {
      const response = await fetch(`http://${/health on (\S+)/.exec(controller.log)![1]}${path}`);
      return `${response.status} ${(await response.text()).trim()}`;
    },
  };
  child.stderr.setEncoding("utf8").on("data", (text) => (controller.log += text));
  onTestFinished(async () => void (await controller.kill("SIGKILL")));
  await controller.shows("watching pods");
  return controller;
}

export async function stateOf(berth: Berth, uid: string) {
  try {
    return WorkerState[(await berth.getWorker(uid)).status!.state];
  } catch (error) {
    if (reasonOf(error) === "NOT_FOUND") return "absent";
    throw error;
  }
}

export async function allWorkers(berth: Berth) {
  const workers: Worker[] = [];
  for await (const page of listPages(berth.control.listWorkers, {})) workers.push(...page.workers);
  return workers;
}

export const test = base.extend<{
  pods: Namespace;
  /** Starts a controller on `pods`. Its resync is too rare to hide a change that the watch has missed. */
  start: (...flags: string[]) => ReturnType<typeof startController>;
  becomes: (uid: string, state: string) => Promise<void>;
}>({
  // eslint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from its first parameter.
  pods: async ({}, use) => use(await new Namespace().create()),
  start: ({ berth, pods }, use) =>
    use((...flags) =>
      startController(berth, flags, {
        BERTH_NAMESPACE: pods.name,
        BERTH_KUBECONFIG: pods.kubeconfig,
        BERTH_CLUSTER: "default",
        BERTH_RESYNC: "1h",
      }),
    ),
  becomes: ({ berth }, use) =>
    use(async (uid, state) => await expect.poll(() => stateOf(berth, uid)).toBe(state)),
});
