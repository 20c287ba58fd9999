import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { ActorSchema } from "../../gen/ateapi/actor_pb.js";
import { SHARED_SNAPSHOTS, SNAPSHOT_STREAMS } from "../../src/model/features.js";
import { startBerth } from "../support/berth.js";
import { claim, createPool, members, poolWith } from "../support/capacity.js";
import { createDatabase } from "../support/database.js";
import { ref, stateOf } from "../support/driver.js";
import { keyFile } from "../support/secret-key.js";
import { printed, runCli, test } from "./run-cli.js";

const APPLY = "apply -f -";
const docs = (...documents: string[]) => documents.join("\n---\n");

const TEMPLATE = `kind: ActorTemplate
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
const ACTOR = `kind: Actor
metadata: {name: a, atespace: team}
actorTemplate: {name: web}
labels: {tier: gold, old: x}
env: [{name: KEY, value: hush-1}, {name: OLD, value: x}]
publicPorts: [80, 81]
ttlSeconds: 3600`;
const POLICY =
  "kind: EgressPolicy\nmetadata: {name: a, atespace: team}\nrules: [{http: {hostnames: [a.test]}}]";
const POOL = "kind: WarmPool\nmetadata: {name: p, atespace: team}\nactorTemplate: {name: web}\nsize: 2";
const QUOTA = "kind: Quota\nmetadata: {name: team}\nrunning: 5";
const WORKER = "kind: Worker\nmetadata: {name: w}\nlabels: {zone: a}\ntaints: [{key: spot, value: a}]";
const ATESPACE = "kind: Atespace\nmetadata: {name: team}";
const ALL = docs(POLICY, POOL, ACTOR, TEMPLATE, WORKER, QUOTA, ATESPACE);
const SUBJECTS = [
  "atespace team",
  "quota team",
  "worker w",
  "template team/web",
  "actor team/a",
  "egresspolicy team/a",
  "warmpool team/p",
];
const each = (outcome: string) => SUBJECTS.map((subject) => `${subject} ${outcome}`);

function directoryWith(files: Record<string, string>) {
  const directory = mkdtempSync(join(tmpdir(), "berth-apply-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

/** Applies `ALL`, and waits until the pool has written that it has no worker. */
async function applied(berth, cli) {
  expect(await cli(APPLY, ALL)).toEqual(printed(...each("created")));
  await expect.poll(async () => (await cli("get warmpool p -a team")).stdout).toContain("NoMatchingWorker");
}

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

test("whatever cannot be done is named with the way forward, and nothing is changed", async ({
  berth,
  cli,
}) => {
  await applied(berth, cli);
  await Promise.all([
    berth.registeredWorker("w1"),
    berth.template("web"),
    berth.template("next"),
    berth.template("vm", { sandboxClass: "microvm" }),
  ]);
  await Promise.all([berth.runningActor("busy"), berth.actor("idle")]);
  await cli("delete warmpool p -a team");
  const actor = (name, template) =>
    `{kind: Actor, metadata: {name: ${name}}, actorTemplate: {name: ${template}}}`;
  const cases = [
    [
      TEMPLATE.replace("web:1", "web:2").replace("[a, b]", "[b, a]"),
      /template team\/web: containers.app.image, containers.app.args: cannot change.*'berth rollout team\/web --to NEW'/,
    ],
    [`${WORKER}\nnodeName: n2`, /worker w: nodeName: cannot change.*delete it/],
    [ACTOR.replace("ttlSeconds: 3600", ""), /ttlSeconds: cannot be left out.*0 for never/],
    [`${ACTOR}\nsourceTag: {name: base}`, /sourceTag.name: cannot change/],
    [actor("busy", "next"), /while the actor is RUNNING.*berth rollout default\/web --to default\/next/],
    [actor("idle", "vm"), /is of class microvm/],
    [actor("idle", "absent"), /needs template default\/absent, which neither/],
    [POLICY.replace("name: a,", "name: b,"), /needs actor team\/b/],
    [QUOTA.replace("team", "absent"), /needs atespace absent/],
    [POOL.replace("size: 2", "size: 0"), /size: must be above 0/],
    [POOL.replace("size: 2", ""), /stdin:\d+: size: must be from 1/],
    ["metadata: {name: w2}", /stdin:4: kind: is required: write Atespace, /],
    ["kind: Namespace\nmetadata: {name: n}", /stdin:4: kind: must be Atespace, /],
    [docs(WORKER, WORKER), /an earlier worker has this name too/],
    [TEMPLATE.replace("interactive: true", "interactive: yes"), /interactive: must be true or false/],
  ] as const;
  await berth.withoutWrites(async () => {
    for (const [manifest, error] of cases) {
      const whole = docs("kind: Atespace\nmetadata: {name: fresh}", manifest);
      expect(await cli(APPLY, whole)).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(error) });
      expect(await cli(`${APPLY} --dry-run`, whole)).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(error),
      });
    }
  });
});

test("what only the server can refuse fails that object, and the command", async ({ cli }) => {
  expect(await cli(APPLY, docs(ATESPACE, `${QUOTA}\nactors: 0`, TEMPLATE, ACTOR, WORKER))).toEqual({
    code: 1,
    stdout: printed(...each("created").slice(0, 4)).stdout,
    stderr: expect.stringMatching(/quota[^]*1 of 5 objects failed/),
  });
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

test("a directory is read with those below it, but for hidden and other files", async ({ cli }) => {
  const directory = directoryWith({
    "a.yml": QUOTA,
    "z/b.JSON": '{"kind": "Atespace", "metadata": {"name": "team"}}',
    ".github/ci.yaml": "on: push",
    "notes/README.md": "# Notes",
  });
  expect(await cli(["apply", "-f", directory])).toEqual(
    printed("atespace team created", "quota team created"),
  );
  expect(await cli(["apply", "-f", join(directory, "notes")])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("holds no .yaml"),
  });
});

test("create takes a document that states its own kind, and no other", async ({ cli }) => {
  expect(await cli("create worker -f -", WORKER)).toEqual(printed("worker w created"));
  expect(await cli("create worker -f -", ATESPACE)).toMatchObject({ code: 1, stdout: "" });
});

test("delete -f spares everything if an actor runs, and waits for a pool's members", async ({
  berth,
  cli,
  start,
}) => {
  const manifest = docs(
    "{kind: ActorTemplate, metadata: {name: web}, sandboxConfig: {sandboxClass: gvisor}, containers: [{name: a, image: web, wakeupProbe: {httpGet: {port: 80}}}]}",
    "{kind: WarmPool, metadata: {name: p}, actorTemplate: {name: web}, size: 1}",
    "{kind: Actor, metadata: {name: a}, actorTemplate: {name: web}}",
  );
  const directory = directoryWith({ "all.yaml": manifest });
  const agent = await berth.agent("w1");
  await cli(APPLY, manifest);
  await Promise.all([berth.resume("a"), poolWith(berth, { ready: 1 })]);
  expect(await berth.withoutWrites(() => cli(`delete -f ${directory}`))).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/actor a is RUNNING.*--any-state.*\nNothing was deleted/),
  });
  agent.hold();
  const deleting = start(`delete -f ${directory} --any-state`);
  await deleting.shows("is DELETING");
  expect(stateOf(await berth.getActor("a"))).toBe("RUNNING");
  agent.release();
  expect(await deleting.done).toMatchObject({
    code: 0,
    stdout: "warmpool p deleted\nactor a deleted\ntemplate web deleted\n",
  });
});

const EXPORTED = ["actors", "warmpools", "workers", "templates", "quotas", "atespaces"];

/** What each object asks for, leaving out those that the server makes itself. */
async function specsOn(cli) {
  const lists = await Promise.all(
    EXPORTED.map(async (kind) => Object.values(JSON.parse((await cli(`get ${kind} -A -o json`)).stdout))[0]),
  );
  return (lists as { metadata; status }[][]).map((objects) =>
    objects
      .filter(({ status }) => !status?.buildsGolden && (!status?.warmPool || status.claimId))
      .map(({ metadata: { atespace, name }, status, ...spec }) => ({
        atespace,
        name,
        spec,
        rules: status?.egressPolicy?.rules,
      })),
  );
}

test.for(["yaml lists in one file", "json lists", "single objects"])(
  "exported %s give an empty server the same objects, and then change nothing",
  async (form, { berth, cli }) => {
    await applied(berth, cli);
    await cli("scale warmpool p -a team --size 0");
    const agent = await berth.agent("w1", { actors: 8, features: [SNAPSHOT_STREAMS, SHARED_SNAPSHOTS] });
    await berth.runnableTemplate();
    await createPool(berth, 2);
    await poolWith(berth, { ready: 2 });
    const claimed = await claim(berth, "c1");
    await expect.poll(async () => (await members(berth)).map(stateOf)).toEqual(["RUNNING", "RUNNING"]);
    agent.hold();
    await cli("create template gold --sandbox-class gvisor --image web --golden");
    await expect.poll(async () => (await cli("get actors")).stdout).toContain("golden-");

    const exported = async (line: string) => (await cli(`get ${line}`)).stdout;
    const files: Record<string, string> = { "all.yaml": "" };
    for (const kind of EXPORTED) {
      const json = await exported(`${kind} -A -o json`);
      if (form === "yaml lists in one file") files["all.yaml"] += await exported(`${kind} -A -o yaml`);
      else if (form === "json lists") files[`${kind}.json`] = json;
      else
        for (const { metadata } of Object.values<{ metadata }[]>(JSON.parse(json))[0])
          files["all.yaml"] +=
            `---\n${await exported(`${kind} ${metadata.name} -a ${metadata.atespace ?? "default"} -o yaml`)}`;
    }
    const apply = [
      "apply",
      "-f",
      directoryWith(Object.fromEntries(Object.entries(files).filter(([, text]) => text))),
    ];

    const database = await createDatabase();
    onTestFinished(() => database.drop());
    const empty = await startBerth({ db: database.location });
    const onEmpty = (line) => runCli(line, { env: { BERTH_SERVER: empty.grpcAddress } });
    const first = await onEmpty(apply);
    expect(first).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`actor ${claimed.name} created`),
    });
    expect(first.stdout.match(/skipped: .*/g)!.sort()).toEqual([
      "skipped: it builds a golden snapshot",
      ...Array(2).fill("skipped: it is a member of a warm pool"),
    ]);
    expect(await specsOn(onEmpty)).toEqual(await specsOn(cli));
    expect((await empty.control.listActors({})).actors).toHaveLength(2);

    // The new pools and the golden template each write once that no worker has registered.
    await poolWith(empty, { Filled: "FALSE NoMatchingWorker" });
    await expect.poll(async () => (await onEmpty("get warmpool p -a team")).stdout).toContain("Filled");
    await expect
      .poll(async () => (await onEmpty("get template gold -o wide")).stdout)
      .toContain("NO_MATCHING_WORKER");
    for (const again of [await empty.withoutWrites(() => onEmpty(apply)), await cli(apply)])
      expect([again.code, again.stdout.match(/ (created|changed)/g)]).toEqual([0, null]);
  },
);
