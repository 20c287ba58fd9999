import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { conditionsOf, hostOf } from "../support/driver.js";
import { addRealImage, NODE, PYTHON_ASYNCIO } from "./real-images.js";
import { pathWithRunsc, test } from "./support.js";

test.for([
  ["node", NODE],
  ["python", PYTHON_ASYNCIO],
] as const)(
  "a %s server counts on through a suspend, a pause and an evacuation",
  { timeout: 180_000 },
  async ([language, container], { berth, host }) => {
    addRealImage(host.images, language);
    await host.agent("w1", "gvisor");
    await host.running("a", "gvisor", container);
    expect(await host.count("a")).toBe(1);
    for (const [index, verb] of ["suspend", "pause"].entries()) {
      expect(await host.run(`${verb} actor a`)).toMatch(/^0 (?!.*warning)/s);
      await berth.resume("a");
      expect(await host.count("a")).toBe(index + 2);
    }
    await host.agent("w2", "gvisor");
    expect(await host.run("drain worker w1 --evacuate")).toMatch(/^0 (?!.*warning).*1 actor moved/s);
    expect([hostOf(await berth.getActor("a")), await host.count("a")]).toEqual(["w2", 4]);
  },
);

test("a unix socket in a volume answers before and after a suspend", async ({ berth, host }) => {
  addRealImage(host.images, "node");
  await host.agent("w", "gvisor");
  await host.running("a", "gvisor", { ...NODE, env: [{ name: "SOCKET", value: "/var/data/app.sock" }] });
  const ask = `node -e 'require("http").get({ socketPath: "/var/data/app.sock" }, (answer) => answer.pipe(process.stdout))'`;
  expect(await host.inside("a", ask)).toBe("1");
  await berth.suspend("a");
  await berth.resume("a");
  expect(await host.inside("a", ask)).toBe("2");
  expect(await host.inside("a", "rm /var/data/app.sock && echo removed")).toBe("removed");
});

test("when a process in a removed directory costs the memory, the caller is told", async ({
  berth,
  host,
}) => {
  await host.agent("w1", "gvisor");
  await host.running("a", "gvisor");
  const spoil = async () => {
    await host.inside(
      "a",
      "mkdir /var/data/d; (cd /var/data/d; rmdir ../d; exec sleep 1000) >/dev/null 2>&1 </dev/null &",
    );
    await expect.poll(() => host.inside("a", "ps")).toMatch(/\w +sleep 1000/);
  };
  await spoil();
  expect(await host.run("suspend actor a")).toMatch(/^0 .*warning: actor a: .*keeps VOLUMES.*deleted/s);
  expect(conditionsOf(await berth.resume("a")).StateLost).toBe("TRUE CheckpointFailed");
  await spoil();
  await host.agent("w2", "gvisor");
  expect(await host.run("drain worker w1 --evacuate")).toMatch(
    /^0 .*default\/a moved with a loss. CheckpointFailed/s,
  );
});

test("neither a dead agent's tunnel nor an operator's exec spoils a checkpoint", async ({ berth, host }) => {
  host.buildImage("counter", { user: "root" });
  const agent = await host.agent("w", "gvisor");
  await host.running("a", "gvisor");
  expect(await host.count("a")).toBe(1);
  const { directory } = await host.sandboxOn("w");
  const runsc = ["--root", join(directory, "state"), "exec", `berth-${host.list("w", "sandboxes")[0]}`];
  // Stopped, the tunnel's end cannot notice that its agent has gone.
  execFileSync("runsc", [...runsc, "/bin/sh", "-c", "kill -STOP $(ps | awk '/[t]unnel.pl/ { print $1 }')"]);
  await agent.kill("SIGKILL");
  await host.agent("w", "gvisor");
  const exec = host.spawn("runsc", [...runsc, "/bin/sh", "-c", "echo in; sleep 1000; echo out"]);
  await expect.poll(exec.output).toContain("in");
  await berth.suspend("a");
  await berth.resume("a");
  expect(await host.count("a")).toBe(2);
});

test("an agent on an old runsc runs, and says what will be lost and what to install", async ({
  berth,
  host,
}) => {
  const old = pathWithRunsc(host.path("bin"), "--version) echo runsc version 0.0~20221219.0; exit");
  const agent = await host.agent("w", "gvisor", old);
  const advice = /loses its memory.*Install runsc 20240729 or later/;
  expect(agent.output()).toMatch(advice);
  expect(await host.run("describe worker w")).toMatch(
    new RegExp(`Degraded +TRUE +RuntimeTooOld .*${advice.source}`),
  );
  await host.running("a", "gvisor");
  expect(conditionsOf(await berth.suspend("a")).StateLost).toBeUndefined();
});
