import { writeFileSync } from "node:fs";
import { expect } from "vitest";
import { addRealImage, NODE, PYTHON_ASYNCIO } from "./real-images.js";
import { test } from "./support.js";

const ADMIN = { image: "oci:root", securityContext: { capabilities: { add: ["SYS_ADMIN"] } } };
const ATTEMPTS = `for command in "unshare -U true" "unshare -n true" "mount -t tmpfs none /var/data" "mkdir /tmp/new"
  do $command 2>/dev/null && echo allowed || echo refused; done | xargs`;

test(
  "under the default profile Node and Python run, and no capability allows a namespace or a mount",
  { timeout: 180_000 },
  async ({ host }) => {
    host.buildImage("root", { user: "root" });
    await host.agent("w", "runc", { BERTH_SECCOMP_PROFILE: "default" });
    await host.running("a", "runc", ADMIN);
    expect(await host.inside("a", ATTEMPTS)).toBe("refused refused refused allowed");
    for (const [language, container] of Object.entries({ node: NODE, python: PYTHON_ASYNCIO })) {
      addRealImage(host.images, language);
      await host.running(language, "runc", container, { interactive: true });
      expect(await host.count(language)).toBe(1);
    }
    expect(await host.run("exec python -- python3 -c print(6*7)")).toBe("0 42\n");
  },
);

test("a file's rules take the place of the default, and a bad file stops the agent", async ({ host }) => {
  host.buildImage("root", { user: "root" });
  const env = { BERTH_SECCOMP_PROFILE: host.path("profile.json") };
  const missing = host.spawnAgent("w", "runc", env);
  expect([await missing.exited, missing.output()]).toEqual([
    1,
    expect.stringContaining("as a seccomp profile"),
  ]);

  const syscalls = [
    { names: ["mkdir", "mkdirat"], action: "SCMP_ACT_ERRNO" },
    { names: ["mount"], action: "SCMP_ACT_ERRNO", excludes: { caps: ["CAP_SYS_ADMIN"] } },
  ];
  writeFileSync(env.BERTH_SECCOMP_PROFILE, JSON.stringify({ defaultAction: "SCMP_ACT_ALLOW", syscalls }));
  await host.agent("w", "runc", env);
  await host.running("a", "runc", ADMIN);
  expect(await host.inside("a", ATTEMPTS)).toBe("allowed allowed allowed refused");
});
