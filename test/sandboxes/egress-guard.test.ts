import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { ROOT } from "../agent/support.js";
import { test } from "./support.js";

// The worker and its neighbour each have a network namespace, and one cable between them. Neither has any other, so no
// packet can leave the pair, whatever its address.
const WORKER = { public: "45.0.0.1", private: "10.1.0.1", allowed: "10.2.0.1", linkLocal: "169.254.7.1" };
const NEIGHBOUR = { public: "45.0.0.2", private: "10.1.0.2", allowed: "10.2.0.2", linkLocal: "169.254.7.2" };
const DNS = {
  "public.test": [[NEIGHBOUR.public]],
  "allowed.test": [[NEIGHBOUR.allowed]],
  "mixed.test": [[NEIGHBOUR.private, NEIGHBOUR.public]],
  "turncoat.test": [[NEIGHBOUR.public], [NEIGHBOUR.private]],
  "private.test": [[NEIGHBOUR.private]],
  "link.test": [[NEIGHBOUR.linkLocal]],
  "loopback.test": [["127.0.0.2"]],
  "own.test": [[WORKER.public]],
  "own-allowed.test": [[WORKER.allowed]],
};

test("a name is dialled only at an address that the guard has passed", async ({ host }) => {
  async function isolated(...command: string[]) {
    const script = 'ip link set lo up && echo "pid $$" && exec "$@"';
    const child = host.spawn("unshare", ["--net", "--mount", "sh", "-c", script, "sh", ...command]);
    await expect.poll(child.output).toMatch(/pid \d+/);
    const pid = /pid (\d+)/.exec(child.output())![1];
    const enter = ["--target", pid, "--net", "--mount"];
    const run = (...words: string[]) => execFileSync("nsenter", [...enter, ...words]);
    return { ...child, pid, enter, run };
  }
  const worker = await isolated("sleep", "600");
  const program = ["--import", "tsx", join(import.meta.dirname, "neighbour.ts"), JSON.stringify(DNS)];
  const neighbour = await isolated(process.execPath, ...program);
  worker.run(...`ip link add cable type veth peer name cable netns ${neighbour.pid}`.split(" "));
  for (const [side, addresses] of [
    [worker, WORKER],
    [neighbour, NEIGHBOUR],
  ] as const) {
    for (const address of Object.values(addresses))
      side.run("ip", "addr", "add", `${address}/24`, "dev", "cable");
    side.run("ip", "link", "set", "cable", "up");
  }
  writeFileSync(host.path("resolv.conf"), `nameserver ${NEIGHBOUR.public}\n`);
  worker.run("mount", "--bind", host.path("resolv.conf"), "/etc/resolv.conf");
  await expect.poll(neighbour.output).toContain("listening");

  const berth = (...args: string[]) =>
    host.spawn("nsenter", [...worker.enter, process.execPath, join(ROOT, "dist/src/cli/main.js"), ...args]);
  host.removeSandboxesOf("dev/worker");
  const directories = ["--data-dir", host.path("dev"), "--image-dir", host.images];
  const dev = berth("dev", ...directories, "--egress-private", "10.2.0.0/24");
  await expect.poll(dev.output).toMatch(/Ctrl-C/);
  writeFileSync(host.path("key"), "value");
  for (const words of [
    "create template t --sandbox-class gvisor --image oci:counter --interactive --allow *:80".split(" "),
    "create actor a --template t".split(" "),
    ["create", "secret", "key", "--host", "public.test", "--from-file", host.path("key")],
  ])
    expect(await berth(...words).exited).toBe(0);

  const names = [...Object.keys(DNS), "turncoat.test", "unknown.test", NEIGHBOUR.public];
  // Not wget, which hides the body of a refusal.
  const get = `sh -c 'printf "GET / HTTP/1.0\\r\\n\\r\\n"; tail -n 1 >&3'`;
  const script = names.map((name) => `nc ${name} 80 -e ${get} 3>&1`);
  const commands = berth("exec", "a", "--", "sh", "-c", script.join("\n"));
  await commands.exited;
  expect(commands.output().trim().replace(/;.*/g, "").split("\n")).toEqual([
    NEIGHBOUR.public,
    NEIGHBOUR.allowed,
    NEIGHBOUR.public,
    NEIGHBOUR.public,
    "Berth refused private.test:80: it resolves to a private address",
    "Berth refused link.test:80: it resolves to a link-local address",
    "Berth refused loopback.test:80: it resolves to a loopback address",
    "Berth refused own.test:80: it resolves to the worker's own address",
    "Berth refused own-allowed.test:80: it resolves to the worker's own address",
    "Berth refused turncoat.test:80: it resolves to a private address",
    "Berth refused unknown.test:80: the worker's connection to it failed with ENODATA",
    expect.stringContaining("No route to host"),
  ]);
  const dialled = neighbour.output().match(/(?<=dialled ).*/g);
  expect(new Set(dialled)).toEqual(new Set([NEIGHBOUR.public, NEIGHBOUR.allowed]));
  expect(await berth("delete", "actor", "a", "--any-state").exited).toBe(0);
});
