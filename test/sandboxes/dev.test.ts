import { existsSync } from "node:fs";
import { expect } from "vitest";
import { callerOf } from "../gateway/support.js";
import { test } from "./support.js";

const PORTS = ["--listen", "--http-listen", "--gateway-listen"].flatMap((flag) => [flag, "127.0.0.1:0"]);

test("berth dev runs commands, and has its sandboxes again after Ctrl-C and after a kill", async ({
  host,
}) => {
  host.removeSandboxesOf("dev/worker");
  async function start(...flags: string[]) {
    const dev = host.cli([
      "dev",
      ...PORTS,
      ...flags,
      "--data-dir",
      host.path("dev"),
      "--image-dir",
      host.images,
    ]);
    await expect.poll(dev.output).toMatch(/Ctrl-C|error/);
    expect(dev.output()).toContain("berth run");
    const [, server, gateway] = /serving on (\S+), with its gateway on (\S+)/.exec(dev.output())!;
    async function berth(line: string) {
      const { exited, output } = host.cli(line.split(" "), { BERTH_SERVER: server });
      return `${await exited} ${output()}`;
    }
    const count = async () =>
      (await callerOf(gateway).call("/cgi-bin/count", { host: "8080--a--default.localhost" })).body;
    return { ...dev, berth, count };
  }

  const first = await start();
  expect(await first.berth("run oci:counter -- expr 1 - 1")).toBe("1 0\n");
  await first.berth("create template t --sandbox-class gvisor --image oci:counter --interactive");
  await first.berth("create actor a --template t");
  await first.berth("exec a --detach -- counter");
  await expect.poll(first.count).toBe("1\n");
  expect(await first.kill("SIGINT")).toBe(0);
  expect(first.output()).toContain("Suspending 1 actor.");
  expect(host.list("dev/worker/sandboxes")).toEqual([]);

  const second = await start("--base-image", "oci:counter");
  expect(await second.berth("get template base -o wide")).toContain("oci:counter");
  expect(await second.count()).toBe("2\n");
  await second.kill("SIGKILL");
  expect(await (await start()).count()).toBe("3\n");
});

test("berth dev names all that the host lacks, and makes nothing", async ({ host }) => {
  const flags = ["--data-dir", host.path("dev"), "--image-dir", host.path("none")];
  const dev = host.cli(["dev", ...PORTS, ...flags], { PATH: host.images });
  expect(await dev.exited).toBe(1);
  expect(dev.output()).toMatch(/apt-get install runsc skopeo .* tar\); and its --image-dir/);
  expect(existsSync(host.path("dev"))).toBe(false);
});
