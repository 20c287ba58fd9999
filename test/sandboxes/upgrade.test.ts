import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { COUNTER, ROOT } from "../agent/support.js";
import { createAuthority } from "../support/authority.js";
import { hostOf } from "../support/driver.js";
import { CLASSES, test } from "./support.js";
import { startUpstreams } from "./upstreams.js";

/** Berth 0.1, which is built from this repository's history. A shallow clone lacks it. */
const RELEASE = "7532296";
const inHistory = spawnSync("git", ["cat-file", "-e", `${RELEASE}^{commit}`], { cwd: ROOT }).status === 0;

describe.skipIf(!inHistory)("beside the agent of Berth 0.1", () => {
  let release: string;
  beforeAll(() => {
    release = mkdtempSync(join(tmpdir(), "berth-release-"));
    const parts = ["src", "gen", "package.json", "tsconfig.json"];
    const input = execFileSync("git", ["archive", RELEASE, ...parts], { cwd: ROOT, maxBuffer: 2 ** 26 });
    execFileSync("tar", ["-x"], { cwd: release, input });
    symlinkSync(join(ROOT, "node_modules"), join(release, "node_modules"));
    execFileSync(join(ROOT, "node_modules/.bin/tsc"), ["--noCheck", "--declaration", "false"], {
      cwd: release,
    });
  }, 120_000);
  afterAll(() => rmSync(release, { recursive: true }));

  test.for(CLASSES)(
    "under %s, its running, paused and suspended actors are taken over",
    { timeout: 120_000 },
    async (driver, { berth, host }) => {
      const names = ["running", "paused", "suspended"];
      const old = await host.agent("w", driver, {}, release);
      for (const name of names) {
        await host.running(name, driver);
        await host.inside(name, `echo ${name} >/var/data/note`);
        expect(await host.count(name)).toBe(1);
      }
      await Promise.all([berth.pause("paused"), berth.suspend("suspended")]);
      await old.kill("SIGKILL");

      await host.agent("w", driver);
      expect(await host.count("running")).toBe(2);
      await Promise.all(names.map((name) => berth.suspend(name)));
      for (const round of [0, 1]) {
        for (const name of names) {
          await berth.resume(name);
          for (let fork = 0; fork < 10; fork++) expect(await host.inside(name, "echo ran")).toBe("ran");
          const count = driver === "runc" ? 1 : round + (name === "running" ? 3 : 2);
          expect([await host.inside(name, "cat /var/data/note"), await host.count(name)]).toEqual([
            name,
            count,
          ]);
          await berth.suspend(name);
        }
      }
      await host.expectNothingLeft();
    },
  );

  test("its gVisor sandbox gets a network, and keeps it through a restore", async ({ berth, host }) => {
    const upstreams = await startUpstreams(host.path("upstreams"), await createAuthority("upstreams"));
    const old = await host.agent("w", "gvisor", {}, release);
    await host.running("a", "gvisor");
    await old.kill("SIGKILL");
    await host.agent("w", "gvisor", upstreams.env);
    await host.run("allow actor a web.test");
    await expect.poll(() => host.inside("a", "wget -qO- http://web.test/hello")).toBe("hello");
    await berth.suspend("a");
    await berth.resume("a");
    expect(await host.inside("a", "wget -qO- http://web.test/hello")).toBe("hello");
  });

  test.for(["runc", "process"])(
    "under %s, it starts a volume that a rollout adds",
    async (driver, { berth, host }) => {
      await host.agent("old", driver, {}, release);
      const [data, cache] = ["data", "cache"].map((name) => ({ name, durableDir: {} }));
      const volumeMounts = ["data", "cache"].map((name) => ({ name, mountPath: `/var/${name}` }));
      await host.running("a", driver, driver === "process" ? COUNTER : {});
      await host.actor("b", driver, driver === "process" ? COUNTER : { volumeMounts }, {
        volumes: [data, cache],
      });
      expect(await host.run("rollout a --to b")).toMatch(/^0 [^]*actor a moved, and running/);
      const { sandboxId } = (await berth.getActor("a")).status!.workerAssignment!;
      expect(host.list("old", "sandboxes", sandboxId, "volumes", "cache")).toEqual([]);
      await berth.suspend("a");
    },
  );

  test("a snapshot that it wrote is forked, and outlasts its sweeps", async ({ berth, host }) => {
    await host.agent("old", "runc", {}, release);
    await host.running("a", "runc");
    await host.inside("a", "echo kept >/var/data/note");
    const { metadata } = await berth.suspend("a");
    await berth.tag("base", "a");
    await berth.resume("a");
    await berth.suspend("a");
    await berth.deleteActor("a");
    await host.agent("new", "runc");
    await expect.poll(() => host.list("snapshots", metadata!.uid)).toEqual([expect.stringMatching(/^1-/)]);
    await host.run("create actor b --from-tag base");
    expect([hostOf(await berth.resume("b")), await host.inside("b", "cat /var/data/note")]).toEqual([
      "new",
      "kept",
    ]);
  });

  test("it shares a store with a new agent, and is given nothing that it cannot read", async ({
    berth,
    host,
  }) => {
    await host.agent("old", "runc", {}, release);
    await host.running("a", "runc");
    await host.inside("a", "echo kept >/var/data/note");
    await host.agent("new", "runc");
    expect(await host.run("drain worker old --evacuate")).toMatch(/^0 /);
    const { metadata } = await berth.suspend("a");
    await host.agent("other", "runc", {}, release);
    await berth.client.capacity.cordonWorker({ worker: { name: "new" } });
    await expect(berth.resume("a")).rejects.toThrow("upgrade an agent");
    await berth.client.capacity.uncordonWorker({ worker: { name: "new" } });
    expect([hostOf(await berth.resume("a")), await host.inside("a", "cat /var/data/note")]).toEqual([
      "new",
      "kept",
    ]);
    await berth.deleteActor("a", { anyState: true });
    await expect
      .poll(() => [...host.list("snapshots"), ...host.list("snapshots/streams")])
      .not.toContain(metadata!.uid);
  });
});
