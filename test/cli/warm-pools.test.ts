import { expect } from "vitest";
import { ref } from "../support/driver.js";
import { printed, rowsOf, test } from "./run-cli.js";

test("a pool says why it is short, fills, hands out a member and spares it", async ({ berth, cli }) => {
  const pool = async () => rowsOf(await cli("get warmpools"));
  await berth.runnableTemplate();
  expect(await cli("create warmpool p --template web --size 2")).toEqual(printed("warmpool p created"));
  await expect.poll(pool).toMatchObject([{ READY: "0/2", REASON: "NoMatchingWorker", TEMPLATE: "web" }]);
  expect((await cli("describe warmpool p")).stdout).toMatch(
    /Filled +FALSE +NoMatchingWorker .*register a worker/,
  );
  await berth.agent("w1");
  await expect.poll(pool).toMatchObject([{ READY: "2/2", REASON: "Filled" }]);

  const claim = await cli("claim p --id job-1");
  const name = claim.stdout.trimEnd();
  expect(claim).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^p-\S+\n$/),
    stderr: `actor ${name} claimed warm: running on worker w1, at 127.0.0.1:8080\n`,
  });
  expect(await cli("claim p --id job-1")).toEqual(claim);
  expect((await cli(`describe actor ${name}`)).stdout).toMatch(/Warm pool: +p\nClaim: +job-1\n/);
  expect((await cli(`explain actor ${name}`)).stdout).toContain("claimed as job-1 from warm pool p");

  expect(await cli("delete warmpool p")).toEqual(printed("warmpool p deleted"));
  await expect
    .poll(async () => rowsOf(await cli("get actors -o wide")))
    .toMatchObject([{ NAME: name, STATE: "RUNNING", WARMPOOL: "p", CLAIM: "job-1" }]);
});

test("a claim on an empty pool says that it was cold, and can be repeated after a timeout", async ({
  berth,
  cli,
}) => {
  await berth.runnableTemplate();
  await cli("create warmpool p --template web --size 1");
  expect(await cli("scale warmpool p --size 0")).toEqual(printed("warmpool p scaled to 0"));
  const agent = await berth.agent("w1", { script: { RUNNING: "hold" } });
  expect(await cli("claim p --id job-1 --timeout 200ms")).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("timed out after 0.2s: claim with the same id again"),
  });
  agent.release();
  const { code, stdout, stderr } = await cli("claim p --id job-1 -o json");
  const { actor, cold } = JSON.parse(stdout);
  expect([code, cold, stderr]).toEqual([0, true, expect.stringContaining("claimed cold")]);

  await berth.suspend(actor.metadata.name);
  expect(await cli("claim p --id job-1")).toEqual({
    code: 1,
    stdout: `${actor.metadata.name}\n`,
    stderr: expect.stringContaining("is SUSPENDED"),
  });
});

test("a bad pool is refused, and a printed one can be created again", async ({ berth, cli }) => {
  await berth.atespace("team");
  await berth.template("team/web");
  const manifest = "metadata: {name: p}\nactorTemplate: {name: web}\nsize: 3";
  await berth.withoutWrites(async () => {
    for (const [line, why] of [
      ["create warmpool p -a team --template web --size 0", "from 1 to 10000"],
      ["create warmpool p -a team --template web --size 10001", "from 1 to 10000"],
      ["create warmpool p -a team --template absent --size 1", "team/absent"],
      ["create warmpool -a team -f -", "stdin:3: size: must be from 1 to 10000"],
    ]) {
      expect(await cli(line, manifest.replace("3", "-3"))).toEqual({
        code: 1,
        stdout: "",
        stderr: expect.stringContaining(why),
      });
    }
  });
  expect(await cli("create warmpool -a team -f -", manifest)).toEqual(printed("warmpool p created"));
  const { stdout } = await cli("get warmpools -A -o yaml");
  await cli("delete warmpool p -a team");
  expect(await cli("create warmpools -f -", stdout)).toEqual(printed("warmpool p created"));
  expect((await berth.client.warmPools.getWarmPool({ warmPool: ref("team/p") })).warmPool?.size).toBe(3);
});
