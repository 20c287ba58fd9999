import { expect } from "vitest";
import { ActorSchema } from "../../gen/ateapi/actor_pb.js";
import { ref } from "../support/driver.js";
import { keyFile } from "../support/secret-key.js";
import {
  ACTOR,
  ALL,
  applied,
  APPLY,
  docs,
  each,
  POLICY,
  POOL,
  QUOTA,
  TEMPLATE,
  WORKER,
} from "./apply-support.js";
import { printed, test } from "./run-cli.js";

test("objects in any order are created once, and deleted in the reverse order", async ({ berth, cli }) => {
  expect(await berth.withoutWrites(() => cli(`${APPLY} --dry-run`, ALL))).toEqual(
    printed(...each("would be created")),
  );
  await applied(berth, cli);
  expect(await berth.withoutWrites(() => cli(APPLY, ALL))).toEqual(printed(...each("unchanged")));
  const withoutPolicy = (lines: string[]) => lines.filter((line) => !line.startsWith("egress")).reverse();
  expect(await cli("delete -f -", ALL)).toEqual(printed(...withoutPolicy(each("deleted"))));
  expect(await cli("delete -f -", ALL)).toEqual(printed(...withoutPolicy(each("was already gone"))));
});

test("defaults, order and the spelling of a quantity are no difference", async ({ berth, cli }) => {
  await applied(berth, cli);
  const template = `kind: template
metadata: {name: web, atespace: team}
sandbox_config: {sandbox_class: gvisor}
interactive: True
diskLimit: 1024Mi
workerSelector: {matchLabels: {}}
snapshotConfig: {preferredFidelity: memory, goldenSnapshotConfig: {mode: disabled}}
resources: {limits: [{name: memory, quantity: 1073741824}, {name: cpu, quantity: 0.5}]}
tolerations: [{key: gpu, operator: Exists, effect: NoSchedule}, {key: spot, operator: Equal, value: a}]
egressRules: [{https: {hostnames: [b.test, a.test], ports: {numbers: [443]}}}]
containers:
  - name: app
    image: example.com/web:1
    args: [a, b]
    env: [{name: B, value: two}, {name: A, value: one}]
    wakeupProbe: {httpGet: {port: 80, path: /}, timeoutSeconds: 30}`;
  const manifest = docs(
    template,
    `${WORKER}\nnodeName: w\nworkerPool: default`,
    ACTOR.replace("80, 81", "81, 80"),
  );
  expect(await berth.withoutWrites(() => cli(APPLY, manifest))).toEqual(
    printed("worker w unchanged", "template team/web unchanged", "actor team/a unchanged"),
  );
});

test("a dry run shows each difference, and applying makes exactly those", async ({ berth, cli }) => {
  await applied(berth, cli);
  const { expireTime } = (await berth.getActor("team/a")).status!;
  const manifest = docs(
    TEMPLATE.replace("name: web", "name: web2"),
    `${ACTOR}\nworkerSelector: {matchLabels: {capacity: 1000m}}`
      .replace("name: web", "name: web2")
      .replace("gold, old: x", "silver")
      .replace("hush-1}, {name: OLD, value: x}", "hush-2}")
      .replace("81", "82"),
    POLICY.replace("a.test", "b.test"),
    POOL.replace("name: web", "name: web2").replace("size: 2", "size: 0"),
    QUOTA.replace("running: 5", "actors: 0\nallowed: {}"),
    WORKER.replace("zone: a", "zone: b").replace("key: spot, value: a", "key: gpu"),
  );
  expect(await berth.withoutWrites(() => cli(`${APPLY} --dry-run`, manifest))).toEqual(
    printed(
      "quota team would be changed",
      "  - running: 5",
      "  + actors: 0",
      "  + allowed: {}",
      "worker w would be changed",
      '  ~ labels.zone: "a" -> "b"',
      '  - taints.spot: "a"',
      '  + taints.gpu: ""',
      "template team/web2 would be created",
      "actor team/a would be changed (its files are kept, and its memory is not)",
      '  ~ actorTemplate.name: "web" -> "web2"',
      '  ~ labels.tier: "gold" -> "silver"',
      '  - labels.old: "x"',
      "  ~ env.KEY: (hidden) -> (hidden)",
      "  - env.OLD: (hidden)",
      "  - publicPorts: 81",
      "  + publicPorts: 82",
      '  + workerSelector.matchLabels.capacity: "1000m"',
      "egresspolicy team/a would be changed",
      '  - rules: {"http":{"hostnames":["a.test"]}}',
      '  + rules: {"http":{"hostnames":["b.test"]}}',
      "warmpool team/p would be changed",
      '  ~ actorTemplate.name: "web" -> "web2"',
      "  - size: 2",
    ),
  );
  expect((await cli(APPLY, manifest)).stdout.match(/ changed/g)).toHaveLength(5);
  expect((await cli(APPLY, manifest)).stdout.match(/ unchanged/g)).toHaveLength(6);
  expect(await berth.getActor("team/a")).toMatchObject({
    env: [{ name: "KEY", value: "hush-2" }],
    status: { expireTime },
  });
});

test("every setting of an actor can be given, and taken away again", async ({ berth, cli }) => {
  await applied(berth, cli);
  const plain = `${ACTOR}\nidleSuspendSeconds: 0`;
  const full = `${plain}
workerSelector: {matchLabels: {zone: a}}
allPortsPublic: true
annotations: {capacity: 1000m, owner_name: Ada}
ttlMode: TTL_MODE_RUN_THEN_SUSPEND
noWake: true`;
  // So that a field which an actor gains is tried here too.
  const untried = ActorSchema.fields.map(({ jsonName }) => jsonName).filter((name) => !full.includes(name));
  expect(untried).toEqual(["sourceTag", "status"]);

  for (const manifest of [full, full.replace("1000m", '"1"'), plain]) {
    expect(await cli(APPLY, manifest)).toEqual(printed("actor team/a changed"));
    expect(await cli(APPLY, manifest)).toEqual(printed("actor team/a unchanged"));
  }
});

test("a secret's value is written every time, and never printed", async ({ berth, cli }) => {
  await berth.restart({ secretKey: keyFile() });
  const secret = (rest: string) => `{kind: Secret, metadata: {name: key}, hostnames: [a.test]${rest}}`;
  const outputs = [
    [APPLY, secret(""), 1, "value: is required for a new secret"],
    [APPLY, secret(", value: hush"), 0, "secret key created"],
    [APPLY, secret(", value: hush"), 0, "secret key changed (its value cannot be compared"],
    [APPLY, secret(""), 0, "secret key unchanged (its value was not compared)"],
    [APPLY, secret(', value: ""'), 1, "value: is required"],
    [APPLY, secret(", value:hush"), 1, "stdin:1: secret: unknown key"],
    [APPLY, secret("").replace("a.test", "b.test"), 1, "hostnames: can change only together with the value"],
    [`${APPLY} --dry-run`, secret(", value: hush").replace("a.test", "b.test"), 0, '+ hostnames: "b.test"'],
    [APPLY, (await cli("get secrets -o yaml")).stdout, 0, ""],
  ] as const;
  for (const [line, manifest, code, text] of outputs) {
    const result = await cli(line, manifest);
    expect([result.code, result.stdout + result.stderr]).toEqual([code, expect.stringContaining(text)]);
    expect(result.stdout + result.stderr).not.toContain("hush");
  }
  expect((await berth.client.secrets.getSecret({ secret: ref("key") })).secret).toMatchObject({
    metadata: { version: 2n },
    hostnames: ["a.test"],
  });
  expect(await cli(APPLY, (await cli("get secret key -o json")).stdout)).toMatchObject({ code: 0 });
});

test("a tag is made before the actor that starts from it, and can be published", async ({ berth, cli }) => {
  await Promise.all([berth.agent("w1"), berth.runnableTemplate()]);
  await berth.runningActor("a");
  await berth.suspend("a");
  const manifest = docs(
    "{kind: Actor, metadata: {name: copy}, sourceTag: {name: base}}",
    "{kind: Tag, metadata: {name: base}, sourceActor: {name: a}, scope: atespace}",
  );
  expect(await cli(APPLY, manifest)).toEqual(printed("tag base created", "actor copy created"));
  expect(await cli(APPLY, manifest.replace("atespace", "published"))).toEqual(
    printed("tag base changed", "actor copy unchanged"),
  );
  expect(await cli(APPLY, (await cli("get tag base -o yaml")).stdout)).toEqual(printed("tag base unchanged"));
});
