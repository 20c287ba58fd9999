import { expect } from "vitest";
import { conditionsOf } from "../support/driver.js";
import { test } from "./support.js";

test("under gVisor, a failed rollout gives memory back, and one that works keeps files and adds a volume", async ({
  berth,
  host,
}) => {
  await host.agent("w", "gvisor");
  await host.running("a", "gvisor");
  await host.inside("a", "echo kept >/var/data/note");
  expect(await host.count("a")).toBe(1);
  const volumes = ["data", "cache"].map((name) => ({ name, durableDir: {} }));
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/var/${name}` }));
  host.buildImage("newer");
  await host.actor("broken", "gvisor", { image: "oci:absent", volumeMounts }, { volumes });
  await host.actor("next", "gvisor", { image: "oci:newer", volumeMounts }, { volumes });

  expect(await host.run("rollout a --to broken")).toMatch(/^1 [^]*running on default\/a again/);
  expect(await host.count("a")).toBe(2);

  expect(await host.run("rollout a --to next")).toMatch(
    /^0 [^]*Memory is not kept[^]*actor a moved, and running/,
  );
  expect(await host.inside("a", "ls -A /var/cache; touch /var/cache/new && cat /var/data/note")).toBe("kept");
  expect([await host.count("a"), conditionsOf(await berth.getActor("a")).StateLost]).toEqual([
    1,
    "TRUE ColdStart",
  ]);
});
