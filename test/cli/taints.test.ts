import { expect } from "vitest";
import { hostOf } from "../support/driver.js";
import { printed, rowsOf, test } from "./run-cli.js";

test("taints are added, replaced and removed, and explain names the one in the way", async ({
  berth,
  cli,
}) => {
  await cli("create worker w1 --taint gpu=a100:NoSchedule,spot --taint old");
  await berth.register("w1");
  expect(await cli("taint worker w1 gpu=h100 old:NoSchedule- absent-")).toEqual(
    printed("worker w1 is tainted gpu=h100,spot"),
  );
  for (const verb of ["get", "top"]) {
    expect(rowsOf(await cli(`${verb} workers -o wide`))).toMatchObject([
      { STATE: "ACTIVE,Tainted", TAINTS: "gpu=h100,spot" },
    ]);
  }
  expect((await cli("describe worker w1")).stdout).toMatch(/Taints: +gpu=h100,spot\n/);

  await cli("create template web --sandbox-class gvisor --toleration gpu=a100 --toleration spot");
  await berth.actor("a1");
  expect((await cli("explain actor a1")).stdout).toContain(
    "\n1 worker with a taint that is not tolerated (gpu=h100)\n",
  );
  expect(await cli("taint worker w1 gpu- spot-")).toEqual(printed("worker w1 has no taints"));
  expect(hostOf(await berth.resume("a1"))).toBe("w1");
});

test.for([
  ["gpu=a100", 0],
  ["gpu", 0],
  ["*", 0],
  ["gpu=", 1],
] as const)(
  "with --toleration %s, a resume on gpu=a100 exits %i",
  async ([toleration, code], { berth, cli }) => {
    await cli("create worker w1 --taint gpu=a100");
    await berth.register("w1");
    await cli(`create template web --sandbox-class gvisor --toleration ${toleration}`);
    expect(rowsOf(await cli("get templates -o wide"))).toMatchObject([{ TOLERATIONS: toleration }]);
    await berth.actor("a1");
    expect((await cli("resume actor a1")).code).toBe(code);
  },
);

test("a manifest's tolerations are checked before anything is sent", async ({ cli }) => {
  const manifest =
    "metadata: {name: web}\nsandboxConfig: {sandboxClass: gvisor}\ntolerations:\n- {key: gpu, operator: Exists, effect: NoSchedule}";
  expect((await cli("create template -f -", manifest.replace("NoSchedule", "NoExecute"))).stderr).toContain(
    "stdin:4: tolerations[0].effect: must be NoSchedule",
  );
  expect(await cli("create template -f -", manifest)).toEqual(printed("template web created"));
  expect(rowsOf(await cli("get templates -o wide"))).toMatchObject([{ TOLERATIONS: "gpu" }]);
});

test("a cordon keeps actors off until it is lifted", async ({ berth, cli }) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.actor("a1");
  expect(await cli("cordon worker w1")).toEqual(printed("worker w1 is cordoned, and hosts 0 actors"));
  expect(rowsOf(await cli("get workers"))).toMatchObject([{ STATE: "ACTIVE,Cordoned" }]);
  expect((await cli("resume actor a1")).code).toBe(1);
  expect((await cli("explain actor a1")).stdout).toContain("\n1 worker unavailable (1 cordoned)\n");
  expect(await cli("uncordon worker w1")).toEqual(printed("worker w1 is uncordoned, and hosts 0 actors"));
  expect((await cli("resume actor a1")).code).toBe(0);
});
