import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { expect } from "vitest";
import { Sandbox } from "../../src/index.js";
import { CLASSES, test } from "./support.js";

// test/guest has the details, on a guest that runs on the host. These tests are for what a runtime can change.

const INTERACTIVE = { interactive: true };

test.for(CLASSES)("under %s, exec carries input, signals and a terminal", async (driver, { host }) => {
  await host.agent("w", driver);
  await host.actor("a", driver, { wakeupProbe: undefined }, INTERACTIVE);

  const bytes = randomBytes(3_000_000);
  const piped = host.cli(["exec", "a", "-i", "--", "sh", "-c", "sha256sum >/dev/stderr; exit 3"]);
  piped.stdin.end(bytes);
  expect(await piped.exited).toBe(3);
  expect(piped.output()).toBe(`${createHash("sha256").update(bytes).digest("hex")}  -\n`);

  const sleeping = host.cli(["exec", "a", "--", "sh", "-c", "echo up; exec sleep 1000"]);
  await expect.poll(sleeping.output).toBe("up\n");
  expect(await sleeping.kill("SIGTERM")).toBe(143);
  const killSpare = "until killall -9 berth-launcher 2>/dev/null; do sleep .05; done";
  expect([await host.exec("a", killSpare), await host.exec("a", "echo next")]).toEqual(["0", "0 next"]);
  expect(await host.run("exec a -- missing")).toMatch(/^127 .*no such file/);

  const terminal = host.onTerminal("exec a -it -- sh");
  await expect.poll(terminal.output).toContain("$ ");
  terminal.type(`sh -c 'trap "stty size" WINCH; stty size; while :; do sleep .1; done'\r`);
  await expect.poll(terminal.output).toContain("30 100");
  terminal.setColumns(133);
  await expect.poll(terminal.output).toContain("30 133");
  terminal.type("\x03");
  await expect.poll(terminal.output).toMatch(/30 133[^]*\$ /);
  terminal.type("exit $?\r");
  expect(await terminal.exited).toBe(130);
});

test.for(CLASSES)(
  "under %s, cp, port-forward and logs -f each wake an actor",
  async (driver, { berth, host }) => {
    host.buildImage("counter", { user: "root" });
    await host.agent("w", driver);
    await host.actor("a", driver, { args: ["given"] }, INTERACTIVE);
    const sh = (script: string) =>
      execFileSync("sh", ["-ec", script], { cwd: host.directory, encoding: "utf8" });
    sh(`mkdir -p app/empty; cd app; head -c 3000000 /dev/urandom >big
    echo x >run; chmod 751 run; ln run same; ln -s nowhere link; touch -d 2020-01-02 run`);
    const listing = "find . -mindepth 1 -printf '%p %M %n %l\\n' | sort; cksum big; date -r run";

    expect(await host.cli(["cp", "--user", "app", host.path("app"), "a:/srv"]).exited).toBe(0);
    await berth.suspend("a");
    expect(await host.cli(["cp", "a:/srv", host.path("back")]).exited).toBe(0);
    expect(sh(`cd back; ${listing}`)).toBe(sh(`cd app; ${listing}`));

    await berth.suspend("a");
    const logs = host.cli(["logs", "actor", "a", "-f"]);
    await berth.actorIn("a", "RUNNING");
    const forward = host.cli(["port-forward", "a", ":8080"]);
    await expect.poll(forward.output).toContain("forwarding");
    const url = `http://${/forwarding (\S+)/.exec(forward.output())![1]}/cgi-bin/run`;
    const inside = async (body: string) => (await fetch(url, { method: "POST", body })).text();
    await inside("echo logged >/proc/1/fd/1");
    await expect.poll(logs.output).toContain("logged\n");
    await berth.suspend("a");
    expect(await logs.exited).toBe(0);
    expect(await inside("stat -c %U /srv/run")).toBe("app\n");
    expect(await forward.kill("SIGINT")).toBe(0);
  },
);

test.for(CLASSES)("under %s, berth run leaves nothing behind", async (driver, { berth, host }) => {
  await host.agent("w", driver);
  const run = host.cli(["run", "oci:counter", "--sandbox-class", driver, "-i", "--", "sh"]);
  run.stdin.end("echo $FROM $(id -un) $PWD; exit 4");
  expect([await run.exited, run.output()]).toEqual([4, "image app /www\n"]);
  expect((await berth.control.listActors({})).actors).toEqual([]);
  await host.expectNothingLeft();
});

test("a command that is attached to during a suspend goes on with no output lost", async ({
  berth,
  host,
}) => {
  await host.agent("w", "gvisor");
  await host.actor("a", "gvisor", { wakeupProbe: undefined }, INTERACTIVE);
  const sandbox = new Sandbox(berth.client, "a");
  const running = await sandbox.start("seq 500000; read word; echo $word; exit 5", { stdin: true });
  let output = "";
  async function read() {
    for await (const { bytes } of running.output()) output += Buffer.from(bytes).toString();
  }
  // Nothing has been read, and the guest keeps less than all of it, so the command is in the middle of a write.
  await sandbox.suspend();
  await expect(read()).rejects.toMatchObject({ code: "aborted" });
  await running.reattach();
  await Promise.all([read(), running.write("last\n")]);
  const expected = `${Array.from({ length: 500_000 }, (_, index) => index + 1).join("\n")}\nlast\n`;
  expect([output.length, output === expected]).toEqual([expected.length, true]);
  expect(await running.wait()).toEqual({ exitCode: 5 });
});
