import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, statSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { ImageCache, UNUSED_IMAGES_MAX } from "../../src/agent/drivers/oci/image-cache.js";
import { parseImageReference } from "../../src/agent/drivers/oci/image-reference.js";
import { conditionsOf } from "../support/driver.js";
import { buildTestImage } from "./image.js";
import { startRegistry } from "./registry.js";
import { test } from "./support.js";

const NO_SUCH_DIGEST = `sha256:${"0".repeat(64)}`;

test("starts share one pull from a registry, which needs TLS unless the agent is told", async ({ host }) => {
  const registry = await startRegistry(host);
  const { address } = registry;
  const image = await registry.push("counter:latest", "team/counter", "--format=v2s2");
  await Promise.all([
    host.agent("r", "runc", { BERTH_INSECURE_REGISTRY: address }),
    host.agent("g", "gvisor"),
  ]);

  await Promise.all(["a", "b", "c"].map((name) => host.running(name, "runc", { image })));
  expect(await host.count("c")).toBe(1);
  const blobs = registry.output().match(/"GET \S+\/blobs\/sha256:\w+/g)!;
  expect(blobs).toEqual([...new Set(blobs)]);
  const [hex] = host.list("r", "oci-images");

  expect(await host.failedStart("plain", "gvisor", { image })).toMatch(/^ImagePullFailed: .*HTTPS/);
  for (const [name, suffix] of Object.entries({ tag: ":none", digest: `@${NO_SUCH_DIGEST}` }))
    expect(await host.failedStart(name, "runc", { image: image + suffix })).toMatch(
      /^ImagePullFailed: .*unknown/,
    );
  await registry.kill("SIGTERM");
  await host.running("pinned", "runc", { image: `${image}@sha256:${hex}` });
  expect(host.list("r", "oci-images")).toEqual([hex, "tags.json"]);
});

test("a bad image or template crashes the actor with its cause, and the worker goes on", async ({
  berth,
  host,
}) => {
  await host.agent("w", "runc");
  const healthy = conditionsOf(await berth.getWorker("w"));
  buildTestImage(host.path("private"));
  symlinkSync(host.path("private"), join(host.images, "link"));
  host.buildImage("mainframe", { config: ["--architecture=s390x"] });
  host.buildImage("windows", { config: ["--os=windows"] });
  host.buildImage("stranger", { user: "stranger" });
  host.buildImage("damaged");
  const blobs = join(host.images, "damaged/blobs/sha256");
  for (const name of readdirSync(blobs))
    if (statSync(join(blobs, name)).size > 9999) truncateSync(join(blobs, name), 9999);

  const cases: [object, RegExp][] = [
    [{ image: "--help" }, /^ImageInvalid/],
    [{ image: `dir:${host.path("private")}` }, /^ImageInvalid/],
    [{ image: "oci:../private" }, /^ImageInvalid/],
    [{ image: "oci:/private" }, /^ImageInvalid/],
    [{ image: "oci:mainframe" }, /^ImagePullFailed: .*built for linux\/s390x, and this worker is linux\//],
    [{ image: "oci:windows" }, /^ImagePullFailed: .*built for windows\//],
    [{ image: "oci:stranger" }, /^ImagePullFailed: .*unable to find user stranger/],
    [{ image: "oci:link" }, /^ImagePullFailed: .*has no layout link/],
    [{ image: "oci:counter:none" }, /^ImagePullFailed: .*no tag none/],
    [{ image: `oci:counter@${NO_SUCH_DIGEST}` }, /^ImagePullFailed: .*no manifest/],
    [{ image: "oci:damaged" }, /^ImagePullFailed: .*(digest|size|EOF)/i],
    [{ securityContext: { capabilities: { add: ["FLY"] } } }, /^TemplateUnsupported: .*capability FLY/],
    [{ volumeMounts: [{ name: "data", mountPath: "/proc/sys" }] }, /^TemplateUnsupported: .*\/proc\/sys/],
  ];
  for (const [index, [container, cause]] of cases.entries())
    expect(await host.failedStart(`a${index}`, "runc", container)).toMatch(cause);
  const containers = ["one", "two"].map((name) => ({ name, image: "oci:counter" }));
  expect(await host.failedStart("two", "runc", {}, { containers })).toContain("it runs one, not 2");
  await host.expectNothingLeft();
  expect(host.list("w", "oci-images")).toEqual([]);
  expect(conditionsOf(await berth.getWorker("w"))).toEqual(healthy);
});

test.for(["gvisor", "runc"])(
  "under %s, an image's links and paths write nothing outside it",
  async (driver, { host }) => {
    const [outside, stage, layer] = [host.path("outside"), host.path("stage"), host.path("layer.tar")];
    for (const path of [outside, stage]) mkdirSync(path);
    for (const name of ["var", "dev", ".berth"]) symlinkSync(outside, join(stage, name));
    for (const name of ["through", "above"]) writeFileSync(join(stage, name), "x");
    const renames = ["s|^through|var/through|", `s|^above|${"../".repeat(12)}${outside.slice(1)}/above|`];
    const members = ["var", "dev", ".berth", "through", "above"];
    execFileSync("tar", [
      "-cPf",
      layer,
      "-C",
      stage,
      ...renames.map((rule) => `--transform=${rule}`),
      ...members,
    ]);
    execFileSync("umoci", ["raw", "add-layer", "--image", `${host.images}/counter:latest`, layer]);

    await host.agent("w", driver);
    await host.running("a", driver);
    await host.inside("a", "touch /var/data/x");
    expect(readdirSync(join((await host.sandboxOn("w")).directory, "volumes/data"))).toEqual(["x"]);
    const [hex] = host.list("w", "oci-images");
    expect(host.list("w/oci-images", hex!, "bundle/rootfs", outside)).toEqual(["above", "through"]);
    expect(host.list("outside")).toEqual([]);
  },
);

test("a pull is reported, and only so many unused images are kept", async ({ host }) => {
  const old = Array.from({ length: UNUSED_IMAGES_MAX + 2 }, (_, index) => index.toString(16).repeat(64));
  for (const name of [...old, "cut-short.partial"]) mkdirSync(host.path("cache", name), { recursive: true });
  const cache = await ImageCache.open(host.path("cache"), { imageDir: host.images });
  cache.hold(`sha256:${old[0]}`);
  const reasons: string[] = [];
  const task = {
    signal: new AbortController().signal,
    progress: (reason: string) => void reasons.push(reason),
  };
  const acquire = () => cache.acquire(parseImageReference("oci:counter"), task);
  await (await acquire()).release();
  await (await acquire()).release();
  expect(reasons).toEqual(["PullingImage"]);
  expect(host.list("cache")).toEqual([old[0], ...old.slice(3), host.digest.slice(7)].sort());
});

test("an agent that lacks something says what, and does not register", async ({ berth, host }) => {
  const bare = host.spawnAgent("w", "gvisor", { PATH: host.images });
  expect(await bare.exited).toBe(1);
  expect(bare.output()).toContain("apt-get install runsc skopeo umoci perl-base tini busybox-static");

  mkdirSync(host.path("bin"));
  const script = '#!/bin/sh\n[ "$1" = --version ] && exec echo runc version 1\necho no namespaces; exit 1\n';
  writeFileSync(host.path("bin/runc"), script, { mode: 0o755 });
  const broken = host.spawnAgent("w", "runc", { PATH: `${host.path("bin")}:${process.env.PATH}` });
  expect(await broken.exited).toBe(1);
  expect(broken.output()).toMatch(/a trial sandbox did not run under runc: .*no namespaces/);
  expect([(await berth.control.listWorkers({})).workers, await host.leftovers()]).toEqual([[], []]);
});
