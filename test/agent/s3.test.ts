import { randomBytes, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, vi } from "vitest";
import { conditionsOf, hostOf, ref, resources, stateOf } from "../support/driver.js";
import { type Minio, startMinio } from "../support/minio.js";
import { startProxy } from "../support/proxy.js";
import { isOnPath } from "../support/tools.js";
import { COUNTER, type Host, test } from "./support.js";

describe.runIf(isOnPath("minio"))("agents on S3", () => {
  let minio: Minio;
  beforeAll(async () => void (minio = await startMinio()));
  afterAll(() => minio.stop());

  /** The counter `a`, running on w1, which reaches a new bucket through a proxy. With `spawn`, w1 is a process. */
  async function setUp(host: Host, { spawn = false } = {}) {
    const [bucket, proxy] = await Promise.all([minio.newBucket(), startProxy(minio.port)]);
    onTestFinished(() => proxy.close().catch(() => undefined));
    const store = `s3://${bucket}/berth`;
    function start(worker: string, port = minio.port) {
      for (const [name, value] of Object.entries(minio.environment(port))) vi.stubEnv(name, value);
      const capacity = { actors: 8, resources: resources({ cpu: "1" }) };
      return host.agent(worker, "registered", { capacity, snapshotDir: store, snapshotCacheBytes: 2 ** 30 });
    }
    const env = { ...minio.environment(proxy.port), BERTH_CREATE: "1", BERTH_SNAPSHOT_STORE: store };
    const agent = spawn ? host.spawnAgent("w1", env) : undefined;
    await (agent ? expect.poll(agent.output).toContain("registered") : start("w1", proxy.port));
    await host.actor("a", COUNTER);
    await host.berth.resume("a");
    expect(await host.count("a")).toBe(1);
    const checkpoint = () => host.berth.client.snapshots.checkpointActor({ actor: ref("a") });
    return { bucket, proxy, start, agent, checkpoint };
  }

  test("move and fork an actor, find a stray snapshot, and leave the bucket empty", async ({
    berth,
    host,
  }) => {
    const { bucket, start } = await setUp(host);
    await start("w2");
    const { status } = await berth.suspend("a");
    expect(status!.snapshots).toMatchObject([{ store: `s3://${bucket}/berth`, cachedOn: "w1" }]);
    await berth.control.drainWorker({ worker: { name: "w1" } });
    expect([hostOf(await berth.resume("a")), await host.count("a")]).toEqual(["w2", 2]);
    await berth.client.snapshots.forkActor({ actor: ref("a"), names: ["b"] });
    expect([await host.count("b"), await host.count("b"), await host.count("a")]).toEqual([3, 4, 3]);

    const stray = `${randomUUID()}/1-${randomUUID()}`;
    await minio.client.putObject({ Bucket: bucket, Key: `berth/streams/${stray}/manifest`, Body: "x" });
    const { findings } = await berth.client.snapshots.checkSnapshots({ removeUnknown: true });
    expect(findings).toMatchObject([{ snapshot: stray }]);
    await berth.deleteActor("a", { anyState: true });
    await berth.revert("b");
    await berth.resume("b");
    expect(await host.count("b")).toBe(3);
    await berth.deleteActor("b", { anyState: true });
    await expect.poll(() => minio.keys(bucket)).toEqual([]);
  });

  test("let the actor run during an upload, which holds up no resize and gives way to a pause", async ({
    berth,
    host,
  }) => {
    const { proxy, checkpoint } = await setUp(host);
    const stalled = proxy.after("PUT /", "stall");
    const overtaken = checkpoint().catch((error: unknown) => error);
    await stalled;
    expect(await host.count("a")).toBe(2);
    await berth.client.capacity.resizeActor({ actor: ref("a"), resources: resources({ cpu: "100m" }) });
    expect(conditionsOf(await berth.getActor("a")).Checkpointing).toBe("TRUE Saving");
    await berth.pause("a");
    expect(String(await overtaken)).toMatch(/Another call stopped it first$/);
    proxy.resume();
    await berth.resume("a");
    expect(await host.count("a")).toBe(3);
  });

  test("say that the store is down, and the actor runs on", async ({ berth, host }) => {
    const { proxy, checkpoint } = await setUp(host);
    await proxy.close();
    await expect(checkpoint()).rejects.toThrow(/StoreUnavailable.*ECONNREFUSED/);
    await expect(berth.suspend("a")).rejects.toThrow(/StoreUnavailable.*ECONNREFUSED/);
    expect([stateOf(await berth.getActor("a")), await host.count("a")]).toEqual(["RUNNING", 2]);
  });

  test("never use the upload of an agent that was killed, and sweep its parts", async ({ berth, host }) => {
    const { bucket, proxy, start, agent, checkpoint } = await setUp(host, { spawn: true });
    // The command line turns the cache on by itself, for S3.
    expect((await berth.getWorker("w1")).status!.agent!.features).toContain("snapshot-cache");
    const [sandbox] = host.list("w1", "sandboxes");
    writeFileSync(
      join(host.directory, "w1/sandboxes", sandbox, "volumes/data/large"),
      randomBytes(9 * 2 ** 20),
    );
    const stalled = proxy.after("partNumber=2", "stall");
    const lost = checkpoint().catch((error: unknown) => error);
    await stalled;
    await agent!.kill("SIGKILL");
    proxy.cut();
    const key = (await minio.keys(bucket))[0].replace(".uploading", "");
    expect(await minio.uploads(bucket, key)).toBe(1);

    await start("w1");
    expect(await lost).toBeInstanceOf(Error);
    expect((await berth.actorIn("a", "CRASHED")).status!.snapshots).toEqual([]);
    await berth.deleteActor("a", { anyState: true });
    await expect.poll(() => minio.keys(bucket)).toEqual([]);
    expect(await minio.uploads(bucket, key)).toBe(0);
  });
});

test.for([
  ["--snapshot-store /mnt/snapshots", "Write s3://BUCKET"],
  ["--snapshot-store s3://bucket --snapshot-dir here", "cannot be used with"],
  ["--snapshot-cache 512m", "write 512Mi"],
  ["--snapshot-cache much", "such as 20Gi"],
])("an agent refuses %s", async ([flags, advice], { host }) => {
  // Should the guard fail, the SDK still reaches nothing but this test's own server.
  vi.stubEnv("AWS_ENDPOINT_URL_S3", `http://${host.berth.httpAddress}`);
  vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
  const said = await host.run(`agent --name w --driver process --data-dir ${host.directory}/w ${flags}`);
  expect(said).toMatch(/^2 /);
  expect(said).toContain(advice);
});
