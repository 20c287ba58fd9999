import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished } from "vitest";
import { printed, runCli, test } from "./run-cli.js";

const CLEAN = `metadata:
  name: web
sandboxConfig:
  sandboxClass: gvisor
workerSelector:
  matchLabels:
    version: "1.10"
    build: "007"
    gpu: "true"
resources:
  limits:
    - name: cpu
      quantity: "2"
    - name: memory
      quantity: "129e6"
containers:
  - name: app
    image: app
    args: [café, "0x1F", "~", "12345678901234567890"]
    env:
      - name: SCRIPT
        value: |
          one
          two
    wakeupProbe:
      httpGet:
        port: 8080
`;

const SMALLEST = "metadata: {name: web}\nsandboxConfig: {sandboxClass: own}\n";

const EXPECTED = {
  metadata: { atespace: "default", name: "web" },
  sandboxConfig: { sandboxClass: "gvisor" },
  workerSelector: { matchLabels: { version: "1.10", build: "007", gpu: "true" } },
  resources: { limits: [{ quantity: "2" }, { quantity: "129e6" }] },
  containers: [
    {
      args: ["café", "0x1F", "~", "12345678901234567890"],
      env: [{ value: "one\ntwo\n" }],
      wakeupProbe: { httpGet: { port: 8080 } },
    },
  ],
};

test("a manifest gives the same template however it was saved", async ({ berth, cli }) => {
  const utf16 = (text: string) => Buffer.from(text, "utf16le");
  const actorTemplate = EXPECTED.metadata;
  for (const [form, manifest] of Object.entries({
    clean: CLEAN,
    "a BOM": `\uFEFF${CLEAN}`,
    CRLF: CLEAN.replaceAll("\n", "\r\n"),
    "UTF-16LE": utf16(`\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`),
    "UTF-16BE": utf16(`\uFEFF${CLEAN}`).swap16(),
    "UTF-16 with no BOM": utf16(CLEAN),
    "empty documents": `---\n# nothing\n---\n${CLEAN}---\n`,
    snake_case: CLEAN.replace(
      /([a-z])([A-Z])/g,
      (_, before, capital) => `${before}_${capital.toLowerCase()}`,
    ),
    "a closing bracket under its key": CLEAN.replace("args: [", "args: [\n      ").replace('"]', '"\n    ]'),
    "a port with a point": CLEAN.replace("8080", "8080.0"),
    "a port with an exponent": CLEAN.replace("8080", "8.08e3"),
    "a time with a space": CLEAN.replace("name: web", "name: web\n  createTime: 2030-01-31 12:00:00+0100"),
    "no quotes": CLEAN.replaceAll('"', ""),
  })) {
    expect(await cli("create template -f -", manifest), form).toEqual(printed("template web created"));
    expect(await berth.control.deleteActorTemplate({ actorTemplate }), form).toMatchObject(EXPECTED);
  }
});

test("null is text in a value, a label or a list, and elsewhere leaves a key out", async ({ berth, cli }) => {
  const take = async (manifest: string) => {
    expect(await cli("create template -f -", manifest)).toEqual(printed("template web created"));
    return berth.control.deleteActorTemplate({ actorTemplate: EXPECTED.metadata });
  };
  const yaml = `${SMALLEST}volumes: null
workerSelector: {matchLabels: {null: Null, b: }}
containers: [{name: a, image: null, args: [null], env: [{name: A, value: null}, {name: B, value: ~}, {name: C, value: }]}]`;
  expect(await take(yaml)).toMatchObject({
    workerSelector: { matchLabels: { null: "Null", b: "" } },
    containers: [{ image: "", args: ["null"], env: [{ value: "null" }, { value: "~" }, { value: "" }] }],
  });
  const containers = [{ name: "a", env: [{ name: "A", value: null }] }];
  const json = JSON.stringify({
    metadata: { name: "web" },
    sandboxConfig: { sandboxClass: "own" },
    containers,
  });
  expect((await take(json)).containers[0].env[0].value).toBe("");
});

test("the RPC takes 512m of memory, and its copy is created with a warning", async ({ berth, cli }) => {
  await berth.template("web", { memory: "512m" });
  const { stdout } = await cli("get template web -o yaml");
  await cli("delete template web");
  expect(await cli("create template -f -", stdout)).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^warning: .* write 512Mi/),
  });
});

test("a file that is all mistakes is not read to its end", async ({ cli }) => {
  const { stderr } = await cli("create workers -f -", "- a\n".repeat(5000));
  expect(stderr).toMatch(/stdin:20: .*\nand at least 80 more\n$/);
});

test("a manifest holds several objects as documents, a list or a stream of JSON", async ({ berth, cli }) => {
  const json = (name: string) => `{"metadata": {"name": "${name}"},\n\t"labels": {"v": 1.10}}`;
  for (const manifest of [
    "metadata: {name: w1}\nlabels: {v: 1.10}\n---\nmetadata: {name: w2}\nlabels: {v: 1.10}\n",
    "- &base\n  metadata: {name: w1}\n  labels: {v: 1.10}\n- <<: *base\n  metadata: {name: w2}\n",
    `[${json("w1")}, ${json("w2")}]`,
    `${json("w1")}\n${json("w2")}\n`,
  ]) {
    expect(await cli("create workers -f -", manifest)).toEqual(
      printed("worker w1 created", "worker w2 created"),
    );
    expect((await berth.getWorker("w2")).labels).toEqual({ v: "1.10" });
    await cli("delete workers w1 w2");
  }
});

test("files are read by name, and a fault in the last stops the first", async ({ berth, cli }) => {
  const directory = await mkdtemp(join(tmpdir(), "berth-test-"));
  onTestFinished(() => rm(directory, { recursive: true }));
  const [first, second] = [join(directory, "first.yaml"), join(directory, "second.yaml")];
  const args = ["create", "atespaces", "-f", first, "-f", second];
  await writeFile(first, "metadata: {name: one}");
  expect((await cli(args)).stderr).toBe(`error: cannot read ${second}: there is no such file\n`);

  await writeFile(second, "metadata: {name: two}\n---\nmetadata:\n  name: Three");
  const refused = await berth.withoutWrites(() => cli(args));
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`${second}:4: metadata.name: must`),
  });

  await writeFile(second, "metadata: {name: two}");
  expect(await cli(args)).toEqual(printed("atespace one created", "atespace two created"));
});

test("-a fills in the atespace, of an actor's template too", async ({ berth, cli }) => {
  await berth.atespace("team");
  await berth.template("team/web");
  await cli("create actor -a team -f -", "metadata: {name: a1}\nactorTemplate: {name: web}");
  expect((await berth.getActor("team/a1")).actorTemplate).toMatchObject({ atespace: "team", name: "web" });
});

test.for(["yaml", "json"])("what get prints as %s, create takes back", async (format, { berth, cli }) => {
  await berth.atespace("team");
  await berth.registeredWorker("w1", { labels: { version: "1.10" }, epoch: 2n ** 60n + 1n });
  await berth.registeredWorker("w2");
  await cli("create template -a team -f -", CLEAN);
  await berth.template();
  await berth.runningActor("team/a1");
  await cli("cordon worker w1");
  await cli("create warmpool p1 --template web --size 1");
  await cli("scale warmpool p1 --size 0");
  await expect.poll(async () => (await cli("get actors -o json")).stdout).not.toContain("p1");

  const listings = ["atespace team", "workers", "templates -A", "actors -A", "warmpools"];
  const dump = (as: string) =>
    Promise.all(listings.map(async (what) => (await cli(`get ${what} -o ${as}`)).stdout));
  const specs = async () =>
    (await dump("json")).map((text) =>
      JSON.parse(text, (key, value) =>
        key === "metadata" ? [value.atespace, value.name] : key === "status" ? undefined : value,
      ),
    );
  const [before, manifests] = [await specs(), await dump(format)];
  for (const what of [
    "warmpool p1",
    "actor a1 -a team --any-state",
    "template web -a team",
    "template web",
    "workers w1 w2",
    "atespace team",
  ]) {
    expect((await cli(`delete ${what}`)).code).toBe(0);
  }

  for (const [index, what] of listings.entries()) {
    expect(await cli(`create ${what.split(" ")[0]} -f -`, manifests[index])).toMatchObject({
      code: 0,
      stderr: "",
    });
  }
  expect(await specs()).toEqual(before);
});

describe("a fault is named with its line, before any call is made", () => {
  const aliases = Array.from({ length: 9 }, (_, n) => `k${n + 1}: &k${n + 1} [${`*k${n}, `.repeat(9)}]`).join(
    "\n",
  );
  test.for<[string, string, string | Buffer, string]>([
    [
      "a misspelt key",
      "template",
      CLEAN.replace("httpGet", "httpGte"),
      "stdin:26: containers[0].wakeupProbe.httpGte: unknown key. Did you mean httpGet?",
    ],
    [
      "a key in a later document",
      "worker",
      "metadata: {name: w1}\r\n---\r\nmetadata: {name: w2}\r\ncolour: red",
      "stdin:4: colour: unknown key. Worker takes metadata, ",
    ],
    [
      "a class on a worker",
      "worker",
      "metadata: {name: w1}\nsandbox_class: gvisor",
      "stdin:2: sandbox_class: unknown key. A worker gets its class when it registers",
    ],
    [
      "a key in both spellings",
      "worker",
      "workerPool: a\nworker_pool: b",
      "stdin:2: worker_pool: is given twice",
    ],
    ["a repeated key", "worker", "epoch: 1\nepoch: 2", "stdin:2: this key is given twice"],
    [
      "a bad quantity",
      "template",
      CLEAN.replace('"2"', "2GB"),
      "stdin:13: resources.limits[0].quantity: must",
    ],
    [
      "a bad label",
      "worker",
      "metadata: {name: w1}\nlabels:\n  a: b\n  x.io/k: a b",
      'stdin:4: labels["x.io/k"]: the value must',
    ],
    [
      "a label that JavaScript would swallow",
      "worker",
      "labels:\n  __proto__: a",
      "stdin:2: labels.__proto__: is not a valid key",
    ],
    ["a point that may group thousands", "worker", "epoch: 1.000", "stdin:1: epoch: must be a whole number"],
    ["a fraction", "worker", "epoch: 1.5", "stdin:1: epoch: must be a whole number"],
    [
      "a bad enum",
      "template",
      "snapshotConfig:\n  preferredFidelity: ALL",
      "stdin:2: snapshotConfig.preferredFidelity: must be SNAPSHOT_FIDELITY_VOLUMES, ",
    ],
    ["text for a list", "worker", "ips: 10.0.0.1", "stdin:1: ips: must be a list"],
    [
      "a name used twice",
      "worker",
      "- metadata: {name: w1}\n- metadata: {name: w1}",
      "stdin:2: metadata.name: an earlier worker has this name too",
    ],
    [
      "another atespace than -a",
      "actor -a team",
      "metadata: {name: a1, atespace: other}",
      "stdin:1: metadata.atespace: is other, but -a says team",
    ],
    ["a comment in JSON", "worker", '// w1\n{\n  "epoch": 1\n}', "stdin:1: a comment starts with #"],
    [
      "a no-break space above other keys",
      "worker",
      "metadata:\n  name:\u00a0w1\n  version: 1",
      "stdin:2: replace the no-break space",
    ],
    ["a pasted fence", "worker", "```yaml\nepoch: 1\n```", "stdin:1: remove the Markdown fence"],
    [
      "a no-break space",
      "worker",
      "metadata:\n  name:\u00a0w1",
      "stdin:1: metadata: must be a mapping of keys to values: put a plain space",
    ],
    ["broken syntax", "worker", "metadata:\n\tname: w1", "stdin:2: indent with spaces"],
    [
      "aliases that explode",
      "worker",
      `k0: &k0 [x]\n${aliases}`,
      "stdin:1: the file has more than 250000 keys and values",
    ],
    [
      "Docker's unit of memory",
      "template",
      CLEAN.replace("129e6", "512m"),
      "stdin:15: resources.limits[1].quantity: 512m is in thousandths of a byte: write 512Mi",
    ],
    [
      "the same in Kubernetes' form",
      "template",
      `${SMALLEST}resources:\n  limits: {memory: 2000m}`,
      "2000m is in thousandths of a byte",
    ],
    [
      "millions of cores",
      "template",
      CLEAN.replace('"2"', "500M"),
      "stdin:13: resources.limits[0].quantity: 500M is in millions of cores",
    ],
    [
      "a tag",
      "worker",
      "epoch: 1\nnodeName: !secret a",
      "stdin:2: a value that starts with ! must be in quotes",
    ],
    ["a lost quote", "worker", 'nodeName: "a\nworkerPool: b"', "stdin:2: "],
    [
      "a new pool of no size",
      "warmpool",
      "metadata: {name: p}\nactorTemplate: {name: web}",
      "stdin:1: size: must be from 1",
    ],
    ["nothing", "worker", "# nothing\n", "stdin:1: the manifest is empty"],
    ["Latin-1", "template", Buffer.from(CLEAN, "latin1"), "cannot read stdin: it is not UTF-8 or UTF-16"],
    ["too much", "worker", Buffer.alloc(2 ** 24 + 1, "#"), "cannot read stdin: it is larger than 16 MiB"],
  ])("%s", async ([, kind, stdin, expected]) => {
    // An address that is wrong usage, so that any attempt to connect would exit 2.
    const result = await runCli(`create ${kind} -f -`, { stdin, env: { BERTH_SERVER: "none" } });
    expect(result).toEqual({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining(expected.includes("stdin") ? `error: ${expected}` : expected),
    });
  });
});
