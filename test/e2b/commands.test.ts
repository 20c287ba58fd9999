import { CommandExitError, type Sandbox } from "e2b";
import { describe, expect, test } from "vitest";
import { actorOf, berth, create, failure, output, shareSandbox, template } from "./support.js";

let sandbox: Sandbox;
shareSandbox((shared) => (sandbox = shared), { envs: { SHARED: "é 'x'\n", BOTH: "sandbox" } });

const bytes = (text: string) => new TextEncoder().encode(text);
const pids = async () => (await sandbox.commands.list()).map(({ pid }) => pid);

describe("a command", () => {
  test("runs as user, at home, with the sandbox's variables under its own", async () => {
    const result = await sandbox.commands.run('echo "$(whoami) $PWD $HOME $SHARED$BOTH"; echo oops >&2', {
      envs: { BOTH: "command" },
    });
    expect(result).toMatchObject({
      exitCode: 0,
      stdout: "user /home/user /home/user é 'x'\ncommand\n",
      stderr: "oops\n",
    });
    expect(await output(sandbox, "echo $(id -u) $PWD", { user: "root", cwd: "/etc" })).toBe("0 /etc");
  });

  test("streams both outputs, whole", async () => {
    const seen = { out: "", error: "" };
    await sandbox.commands.run(`python3 -c 'print("é" * 1000000)'; echo end >&2`, {
      onStdout: (text) => void (seen.out += text),
      onStderr: (text) => void (seen.error += text),
    });
    expect([seen.out === `${"é".repeat(1_000_000)}\n`, seen.error]).toEqual([true, "end\n"]);
  });

  test("that fails raises the SDK's own error", async () => {
    const error = await sandbox.commands.run("echo a; echo b >&2; exit 3").catch((thrown) => thrown);
    expect(error).toBeInstanceOf(CommandExitError);
    expect([error.exitCode, error.stdout, error.stderr, error.error]).toEqual([
      3,
      "a\n",
      "b\n",
      "exit status 3",
    ]);
    expect(await failure(sandbox.commands.run("true", { cwd: "/absent" }))).toMatch(/^InvalidArgumentError/);
    expect(await failure(sandbox.commands.run("true", { user: "absent" }))).toMatch(/^AuthenticationError/);
    expect(await failure(sandbox.commands.run("true", { signal: AbortSignal.abort() }))).toMatch(
      /^TimeoutError/,
    );
  });

  test("is killed at its timeout", async () => {
    const handle = await sandbox.commands.run("sleep 600", { background: true, timeoutMs: 2000 });
    expect(await failure(handle.wait())).toMatch(/^TimeoutError/);
    await expect.poll(pids).not.toContain(handle.pid);
  });

  test("takes input, by its handle or by its id", async () => {
    const first = await sandbox.commands.run("cat", { background: true, stdin: true });
    await first.sendStdin("a");
    await sandbox.commands.sendStdin(first.pid, bytes("b"));
    await first.closeStdin();
    expect((await first.wait()).stdout).toBe("ab");
    const second = await sandbox.commands.run("cat", { background: true, stdin: true });
    await sandbox.commands.closeStdin(second.pid);
    expect([(await second.wait()).exitCode, await output(sandbox, "cat")]).toEqual([0, ""]);
    expect(await failure(sandbox.commands.sendStdin(second.pid, "late"))).toMatch(/^NotFoundError/);
  });

  test("is listed, outlives its handle, and can be joined and killed", async () => {
    const { commands } = sandbox;
    const handle = await commands.run("cat", {
      background: true,
      stdin: true,
      cwd: "/tmp",
      envs: { A: "1" },
    });
    await handle.disconnect();
    expect(await commands.list()).toContainEqual({
      pid: handle.pid,
      cmd: "/bin/bash",
      args: ["-l", "-c", "cat"],
      cwd: "/tmp",
      envs: { A: "1" },
    });
    let heard = "";
    const joined = await commands.connect(handle.pid, { onStdout: (text) => void (heard += text) });
    await joined.sendStdin("again");
    await expect.poll(() => heard).toBe("again");
    expect(await joined.kill()).toBe(true);
    expect(await failure(joined.wait())).toMatch(/^CommandExitError/);
    expect(await commands.kill(handle.pid)).toBe(false);
    expect(await failure(commands.connect(999_999))).toMatch(/^NotFoundError/);
  });
});

describe("a terminal", () => {
  test("has its size, variables, user and directory, and can be resized and joined", async () => {
    const { pty } = sandbox;
    let screen = "";
    const onData = (data: Uint8Array) => void (screen += Buffer.from(data).toString());
    const first = await pty.create({
      cols: 100,
      rows: 30,
      onData,
      envs: { A: "1" },
      cwd: "/etc",
      user: "root",
    });
    await pty.sendInput(first.pid, bytes("echo $(stty size) $A $TERM $PWD $(whoami)\n"));
    await expect.poll(() => screen).toContain("30 100 1 xterm-256color /etc root");
    await first.disconnect();
    const second = await pty.connect(first.pid, { onData });
    await pty.resize(first.pid, { cols: 50, rows: 20 });
    await pty.sendInput(first.pid, bytes("until [ \"$(stty size)\" = '20 50' ]; do :; done; exit 7\n"));
    expect(await failure(second.wait())).toBe("CommandExitError: exit status 7");
  });

  test("can be killed, once", async () => {
    const { pty } = sandbox;
    const handle = await pty.create({ cols: 80, rows: 24, onData: () => undefined });
    expect(await pty.kill(handle.pid)).toBe(true);
    expect(await failure(handle.wait())).toMatch(/^CommandExitError/);
    expect(await pty.kill(handle.pid)).toBe(false);
    expect(await failure(pty.resize(handle.pid, { cols: 1, rows: 1 }))).toMatch(/^NotFoundError/);
    expect(await failure(pty.sendInput(handle.pid, bytes("x")))).toMatch(/^NotFoundError/);
  });
});

describe("sudo", () => {
  test.for([
    [
      "touch /etc/mine 2>&1; sudo touch /etc/mine && stat -c %U /etc/mine",
      "touch: /etc/mine: Permission denied\nroot",
    ],
    ["echo 'a b' | sudo tee /etc/piped >/dev/null; sudo -n -H cat </etc/piped", "a b"],
    ["(echo 1; sudo echo 2; echo 3) >joined; cat joined", "1\n2\n3"],
    ["cd /etc; sudo -u app -g staff sh -c 'echo $(id -un) $(id -gn) $PWD $SUDO_USER'", "app staff /etc user"],
    ["export A=1; sudo B=2 sh -c 'echo $A-$B'; sudo -E -- sh -c 'echo $A'", "-2\n1"],
    ["sudo -i echo '$PWD' 'a  b;'; sudo -v", "/ a  b;"],
    ["sudo sh -c 'exit 5'; echo $?; sudo absent 2>&1; echo $?", "5\nsudo: absent: command not found\n1"],
    [
      "sudo --bad true 2>&1 | tail -1 | cut -c1-11; sudo -u absent true 2>&1; echo $?",
      "usage: sudo\nsudo: the sandbox has no user 'absent'\n1",
    ],
  ])("runs %s", async ([command, expected]) => {
    expect(await output(sandbox, command)).toBe(expected);
  });

  test("takes its command along when it is killed", async () => {
    const handle = await sandbox.commands.run("sudo sh -c 'echo $$; exec sleep 600'", { background: true });
    await expect.poll(() => handle.stdout).toMatch(/\d+\n/);
    await handle.kill();
    await expect.poll(() => sandbox.files.exists(`/proc/${handle.stdout.trim()}`)).toBe(false);
  });

  test("works on a terminal, where Ctrl-C reaches its command", async () => {
    let screen = "";
    const onData = (data: Uint8Array) => void (screen += Buffer.from(data).toString());
    const { pid } = await sandbox.pty.create({ cols: 200, rows: 24, onData });
    const type = (keys: string) => sandbox.pty.sendInput(pid, bytes(keys));
    await type("sudo sh -c 'echo as $(whoami); read word; echo got $word; exec sleep 600'; echo status $?\n");
    await expect.poll(() => screen).toContain("as root");
    await type("hello\n");
    await expect.poll(() => screen).toContain("got hello");
    await type("\x03");
    await expect.poll(() => screen).toContain("status 130");
    await sandbox.pty.kill(pid);
  });

  test("is there only if the template allows it, and leaves an image's own user in place", async () => {
    const [without, asApp] = await Promise.all([
      template("no-sudo").then((name) => create({ template: name })),
      template("app-sudo", "--sudo", "oci:python:app").then((name) => create({ template: name })),
    ]);
    expect(await output(without, "sudo true 2>&1; true")).toContain("command not found");
    expect(await output(asApp, "echo $(whoami) $PWD $(sudo whoami)")).toBe("app /www root");
    expect(await berth(`exec ${actorOf(asApp)} -- whoami`)).toBe("app\n");
  });
});
