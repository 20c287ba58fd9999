import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, get, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { ImageCache } from "../../src/agent/drivers/oci/image-cache.js";
import { parseImageReference } from "../../src/agent/drivers/oci/image-reference.js";
import type { ImageSources } from "../../src/agent/drivers/oci/image-source.js";
import { startRegistry } from "./registry.js";
import { test } from "./support.js";

const TASK = { signal: new AbortController().signal, progress: () => undefined };

/** What a new agent process on this directory would get. */
async function acquireAfresh(directory: string, sources: ImageSources, name: string) {
  const cache = await ImageCache.open(directory, sources);
  return cache.acquire(parseImageReference(name), TASK).finally(() => cache.close());
}

/** Stands before a registry, and passes on each request that `intercept` does not take. */
async function startFront(
  registry: string,
  intercept: (request: IncomingMessage, response: ServerResponse) => unknown,
) {
  const server = createServer((request, response) => {
    if (intercept(request, response)) return;
    get(`http://${registry}${request.url}`, { headers: request.headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => void server.close().closeAllConnections();
  onTestFinished(close);
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, close };
}

test("a short name is an image of Docker Hub, and zstd layers run", async ({ host }) => {
  const registry = await startRegistry(host);
  const zstd = [
    "--dest-compress-format=zstd",
    `oci:${host.images}/counter:latest`,
    `oci:${host.images}/zstd:1`,
  ];
  await host.spawn("skopeo", ["copy", ...zstd]).exited;
  await registry.push("zstd:1", "library/counter:3.12", "--preserve-digests");
  const accept = { accept: "application/vnd.oci.image.manifest.v1+json" };
  const manifest = await fetch(`http://${registry.address}/v2/library/counter/manifests/3.12`, {
    headers: accept,
  });
  expect(await manifest.text()).toContain("tar+zstd");

  // A `location` replaces the registry, where a mirror would fall back to it. Were the file ever ignored,
  // the proxy, which is a closed port, would still keep skopeo from the real one.
  mkdirSync(host.path("home/.config/containers"), { recursive: true });
  const mapping = `[[registry]]\nprefix = "docker.io"\nlocation = "${registry.address}"\n`;
  writeFileSync(host.path("home/.config/containers/registries.conf"), mapping);
  const proxies = { HTTPS_PROXY: "http://127.0.0.1:1", HTTP_PROXY: "http://127.0.0.1:1" };
  await host.agent("w", "runc", {
    HOME: host.path("home"),
    BERTH_INSECURE_REGISTRY: "docker.io",
    ...proxies,
  });
  for (const [name, image] of Object.entries({ short: "counter:3.12", layout: "oci:zstd:1" })) {
    await host.running(name, "runc", { image });
    expect(await host.count(name)).toBe(1);
  }
});

test("an index gives this host's image, or says that it has none", async ({ host }) => {
  const blob = (digest: string) => join(host.images, "multi/blobs", ...digest.split(":"));
  const descriptor = (kind: string, digest: string) => ({
    mediaType: `application/vnd.oci.image.${kind}.v1+json`,
    digest,
    size: readFileSync(blob(digest)).length,
  });
  const [foreign, own] = ["s390x", process.arch === "x64" ? "amd64" : process.arch].map((architecture) => {
    const options = { tag: architecture, edition: architecture, config: [`--architecture=${architecture}`] };
    const platform = { os: "linux", architecture };
    return { ...descriptor("manifest", host.buildImage("multi", options)), platform };
  });
  const manifests = Object.entries({ both: [foreign, own], foreign: [foreign] }).map(([tag, manifests]) => {
    const text = JSON.stringify({ schemaVersion: 2, manifests });
    const digest = `sha256:${createHash("sha256").update(text).digest("hex")}`;
    writeFileSync(blob(digest), text);
    return { ...descriptor("index", digest), annotations: { "org.opencontainers.image.ref.name": tag } };
  });
  writeFileSync(join(host.images, "multi/index.json"), JSON.stringify({ schemaVersion: 2, manifests }));
  const registry = await startRegistry(host);
  const sources = { imageDir: host.images, insecureRegistries: [registry.address] };

  for (const [index, name] of [
    "oci:multi:both",
    await registry.push("multi:both", "multi", "--all"),
  ].entries()) {
    const { rootfs } = await acquireAfresh(host.path(`cache-${index}`), sources, name);
    expect(readFileSync(join(rootfs, "www/ready"), "utf8")).toBe(own!.platform.architecture);
  }
  await expect(acquireAfresh(host.path("cache"), sources, "oci:multi:foreign")).rejects.toThrow(
    /no image found .* for architecture/,
  );
});

test("a cached tag outlasts its registry and its agent, but not a refusal", async ({ host }) => {
  const registry = await startRegistry(host);
  let fault: number | "silence" | "reset" | undefined;
  const front = await startFront(registry.address, (request, response) => {
    if (fault === undefined || !request.url!.includes("/manifests/")) return false;
    if (fault === "reset") return response.destroy();
    return fault === "silence" || response.writeHead(fault).end();
  });
  const sources = { insecureRegistries: [front.address] };
  const digestOf = async (tag = "v1") =>
    (await acquireAfresh(host.path("cache"), sources, `${front.address}/app:${tag}`)).digest;
  await registry.push("counter:latest", "app:v1");
  const first = await digestOf();
  host.buildImage("second", { edition: "2" });
  await registry.push("second:latest", "app:v1");
  const last = await digestOf();
  expect(last).not.toBe(first);

  for (fault of [503, "reset", "silence"] as const) expect(await digestOf()).toBe(last);
  for (const refusal of [401, 403, 404]) {
    for (fault of [refusal, 503]) await expect(digestOf()).rejects.toThrow("cannot pull");
    fault = undefined;
    await digestOf();
  }
  front.close();
  expect(await digestOf()).toBe(last);
  await expect(digestOf("v2")).rejects.toThrow("connection refused");
});

test("an image that the last release cached starts without its source, and is corrected with it", async ({
  host,
}) => {
  const digest = host.buildImage("old", { config: ["--config.env=HOME=/data", "--config.volume=/state"] });
  const directory = host.path("cache", digest.slice("sha256:".length));
  mkdirSync(directory, { recursive: true });
  await host.spawn("umoci", ["unpack", "--image", `${host.images}/old:latest`, join(directory, "bundle")])
    .exited;
  const { env, cwd, user } = JSON.parse(readFileSync(join(directory, "bundle/config.json"), "utf8")).process;
  const released = { env, cwd, user, entrypoint: ["/bin/counter"], cmd: [] };
  writeFileSync(join(directory, "settings.json"), JSON.stringify(released));
  const settingsWith = async (sources: ImageSources) =>
    (await acquireAfresh(host.path("cache"), sources, `oci:old@${digest}`)).settings;

  expect(await settingsWith({})).toMatchObject({ ...released, volumes: ["/state"] });
  expect(env).not.toContain("HOME=/data");
  for (const sources of [{ imageDir: host.images }, {}])
    expect((await settingsWith(sources)).env).toEqual([
      "FROM=image",
      "HOME=/data",
      expect.stringMatching(/^PATH=/),
    ]);
});

test("a pull's progress reaches the starts that share it or wait for a turn, and no stalled one", async ({
  host,
}) => {
  const registry = await startRegistry(host);
  const names = ["moving", "stalled", "stalled-too", "queued"];
  for (const name of names) {
    host.buildImage(name, { edition: name });
    await registry.push(`${name}:latest`, name);
  }
  const held = new Map<string, ServerResponse>();
  const front = await startFront(registry.address, ({ url }, response) => {
    const name = /^\/v2\/(.*)\/blobs\//.exec(url!)?.[1];
    return name && held.set(name, response.writeHead(200));
  });
  const cache = await ImageCache.open(host.path("cache"), { insecureRegistries: [front.address] });
  const start = (name: string) => {
    const seen = { advances: 0 };
    const task = { ...TASK, advanced: () => void seen.advances++ };
    cache.acquire(parseImageReference(`${front.address}/${name}`), task).catch(() => undefined);
    return seen;
  };
  const [first, second, stalled] = ["moving", "moving", "stalled", "stalled-too"].map(start);
  await expect.poll(() => held.size).toBe(3);
  const queued = start("queued");
  async function whoAdvancesWithTheFirst() {
    const others = [second!, stalled!, queued];
    const before = others.map(({ advances }) => advances);
    const trickle = () => (held.get("moving")!.write(" "), first!.advances);
    await expect.poll(trickle).toBeGreaterThan(first!.advances + 3);
    return others.map(({ advances }, index) => advances > before[index]!);
  }

  // The stalled pulls take a while to fall quiet.
  await expect.poll(whoAdvancesWithTheFirst).toEqual([true, false, true]);
  expect(held.has("queued")).toBe(false);
  await cache.close();
});
