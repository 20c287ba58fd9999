import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { printed } from "./run-cli.js";

// One manifest of each kind, for the tests of `apply` and `delete -f`.

export const APPLY = "apply -f -";
export const docs = (...documents: string[]) => documents.join("\n---\n");

export const TEMPLATE = `kind: ActorTemplate
metadata: {name: web, atespace: team}
sandboxConfig: {sandboxClass: gvisor}
interactive: true
diskLimit: 1Gi
resources: {limits: [{name: cpu, quantity: 500m}, {name: memory, quantity: 1Gi}]}
tolerations: [{key: spot, value: a}, {key: gpu, operator: Exists}]
egressRules: [{https: {hostnames: [a.test, b.test]}}]
containers:
  - name: app
    image: example.com/web:1
    args: [a, b]
    env: [{name: A, value: one}, {name: B, value: two}]
    wakeupProbe: {httpGet: {port: 80}}`;
export const ACTOR = `kind: Actor
metadata: {name: a, atespace: team}
actorTemplate: {name: web}
labels: {tier: gold, old: x}
env: [{name: KEY, value: hush-1}, {name: OLD, value: x}]
publicPorts: [80, 81]
ttlSeconds: 3600`;
export const POLICY =
  "kind: EgressPolicy\nmetadata: {name: a, atespace: team}\nrules: [{http: {hostnames: [a.test]}}]";
export const POOL =
  "kind: WarmPool\nmetadata: {name: p, atespace: team}\nactorTemplate: {name: web}\nsize: 2";
export const QUOTA = "kind: Quota\nmetadata: {name: team}\nrunning: 5";
export const WORKER = "kind: Worker\nmetadata: {name: w}\nlabels: {zone: a}\ntaints: [{key: spot, value: a}]";
export const ATESPACE = "kind: Atespace\nmetadata: {name: team}";
export const ALL = docs(POLICY, POOL, ACTOR, TEMPLATE, WORKER, QUOTA, ATESPACE);
const SUBJECTS = [
  "atespace team",
  "quota team",
  "worker w",
  "template team/web",
  "actor team/a",
  "egresspolicy team/a",
  "warmpool team/p",
];
export const each = (outcome: string) => SUBJECTS.map((subject) => `${subject} ${outcome}`);

export function directoryWith(files: Record<string, string>) {
  const directory = mkdtempSync(join(tmpdir(), "berth-apply-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

/** Applies `ALL`, and waits until the pool has written that it has no worker. */
export async function applied(berth, cli) {
  expect(await cli(APPLY, ALL)).toEqual(printed(...each("created")));
  await expect.poll(async () => (await cli("get warmpool p -a team")).stdout).toContain("NoMatchingWorker");
}
