import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { scratch } from "../agent/scratch.js";
import { runCli } from "../cli/run-cli.js";
import { DIST, test } from "./support.js";

test("exec carries bytes, variables, signals and the exit status", async ({ sandbox, worker }) => {
  await sandbox.suspend();
  const bytes = randomBytes(300_000);
  const script = "cat; echo $X $PWD >&2; exit 3";
  const piped = worker.cli(["exec", "a1", "-i", "--env", "X=1", "-w", "/", "--", "sh", "-c", script], bytes);
  expect(await piped.done).toEqual({ code: 3, stdout: bytes.toString("latin1"), stderr: "1 /\n" });

  // Its standard input stays open, and must not keep it from exiting.
  const trapping = worker.cli([
    "exec",
    "a1",
    "-i",
    "--",
    "sh",
    "-c",
    'trap "exit 5" INT; echo up; while :; do sleep .05; done',
  ]);
  await trapping.shows("up");
  trapping.child.kill("SIGINT");
  expect((await trapping.done).code).toBe(5);

  const endless = worker.cli(["exec", "a1", "--", "yes"]);
  endless.child.stdout.destroy();
  expect((await endless.done).code).toBe(141);
});

test("exec says why it ran nothing", async ({ sandbox, berth }) => {
  const cli = (line) => runCli(line, { env: { BERTH_SERVER: berth.grpcAddress } });
  const name = sandbox.actor.name;
  expect(await cli(`exec ${name} -- nothing`)).toMatchObject({
    code: 127,
    stderr: "error: cannot run 'nothing': no such file or directory\n",
  });
  expect((await cli(`exec ${name} -- /etc/passwd`)).code).toBe(126);
  expect((await cli(`exec ${name} --attach 999999999`)).code).toBe(125);
  expect((await cli("exec nobody -- true")).code).toBe(125);
  expect(await cli(`exec ${name} sed -i x`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("after --"),
  });
});

test("exec follows a terminal's size, detaches, restores its mode, and attaches again", async ({
  sandbox,
  worker,
  berth,
}) => {
  // The guest is on this host, so it can lend the command line a terminal.
  const inner = 'trap "stty size" WINCH; echo up; until read line; do :; done; exit 6';
  const script = `before=$(stty -g); "$0" "$1" exec a1 -it -- sh -c "$2"; [ "$before" = "$(stty -g)" ] && echo restored`;
  const outer = await sandbox.start(["sh", "-c", script, process.execPath, `${DIST}/cli/main.js`, inner], {
    pty: { cols: 80, rows: 24 },
    env: { BERTH_SERVER: berth.grpcAddress },
  });
  let screen = "";
  const ended = (async () => {
    for await (const { bytes } of outer.output()) screen += Buffer.from(bytes);
  })();
  await expect.poll(() => screen).toContain("up");
  await outer.resize({ cols: 111, rows: 33 });
  await expect.poll(() => screen).toContain("33 111");
  await outer.write("\x1d\x1d");
  await ended;
  expect(screen).toContain("restored");

  const [, pid] = /berth exec a1 -i --attach (\d+)/.exec(screen)!;
  const { stdout } = await runCli("exec a1 --list", { env: { BERTH_SERVER: berth.grpcAddress } });
  expect(stdout).toMatch(new RegExp(`^${pid} +running +yes +sh -c`, "m"));
  const attached = await worker.cli(["exec", "a1", "-i", "--attach", pid], "\n").done;
  expect(attached).toMatchObject({ code: 6, stdout: expect.stringContaining("up") });
});

test("cp takes a tree in and out again with its modes, times, links and odd names", async ({
  sandbox,
  worker,
  berth,
}) => {
  const local = scratch();
  const sh = (script, cwd = local) => execFileSync("sh", ["-ec", script], { cwd, encoding: "latin1" });
  sh(`mkdir -p app/empty app/d back; cd app; head -c 700000 /dev/urandom >d/big; : >"$(printf 'a\\377\\n:')"
    echo x >run; chmod 751 run; ln run same; ln -s ../nowhere d/link; chmod 750 d; touch -d 2020-01-02 run`);
  const cp = (...args) => runCli(["cp", ...args], { env: { BERTH_SERVER: berth.grpcAddress } });
  const ok = { code: 0, stdout: "", stderr: "" };
  await sandbox.suspend();
  expect(await cp(join(local, "app"), "a1:")).toEqual(ok);
  expect(await cp("a1:app/.", join(local, "back"))).toEqual(ok);
  const listing = "find . -mindepth 1 -printf '%p %M %n %l\\n' | sort; cksum d/big; date -r run";
  expect(sh(listing, join(local, "back"))).toBe(sh(listing, join(local, "app")));

  expect(await cp(join(local, "app/run"), "a1:renamed")).toEqual(ok);
  expect(statSync(join(worker.directory, "renamed")).mode & 0o777).toBe(0o751);
  for (const [args, code, message] of [
    [["a1:missing", local], 1, "no such file"],
    [[join(local, "app/run"), "a1:missing/"], 1, "there is no directory"],
    [[join(local, "app"), "a1:renamed"], 1, "is not a directory"],
    [["a1:x", "a2:y"], 2, "exactly one side"],
  ])
    expect(await cp(...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
});

test("run shares one template, and leaves no actor unless it is asked to", async ({ worker, berth }) => {
  const cli = (line) => runCli(line, { env: { BERTH_SERVER: berth.grpcAddress } });
  const actors = async () => (await berth.control.listActors({})).actors;
  const running = worker.cli(["run", "oci:tool", "-i", "--", "sh", "-c", "echo up; cat; exit 2"]);
  await running.shows("up");
  expect(await actors()).toMatchObject([{ ttlSeconds: 900 }]);
  running.child.stdin.end("in");
  expect(await running.done).toEqual({ code: 2, stdout: "up\nin", stderr: "" });
  expect(await cli("run oci:missing -- true")).toMatchObject({
    code: 125,
    stderr: expect.stringContaining("no such image"),
  });
  expect(await actors()).toEqual([]);

  const { code, stderr } = await cli("run oci:tool --keep -- true");
  const [kept] = await actors();
  expect([code, stderr, kept.ttlSeconds]).toEqual([0, `actor ${kept.metadata.name} will be kept\n`, 0]);
  expect((await berth.control.listActorTemplates({})).actorTemplates).toHaveLength(3);
});
