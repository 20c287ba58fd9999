import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { envelope } from "../../src/guest/envelope.js";
import { Code, Sandbox } from "../../src/index.js";
import { ref } from "../support/driver.js";
import { DIST, test } from "./support.js";

async function readUntil(running, wanted?: string) {
  let text = "";
  for await (const { bytes } of running.output()) {
    text += Buffer.from(bytes);
    if (wanted && text.includes(wanted)) break;
  }
  return text;
}

test("a sandbox runs commands on its files, and wakes for them", async ({ sandbox, berth }) => {
  await sandbox.files.write("d/hello.sh", 'echo "$WHO $BERTH_ACTOR $(cat)"; echo é >&2; exit 4');
  await sandbox.suspend();
  await sandbox.suspend();
  expect(await sandbox.exec(["sh", "hello.sh"], { cwd: "d", stdin: "in" })).toEqual({
    exitCode: 4,
    stdout: "actor a1 in\n",
    stderr: "é\n",
  });
  await berth.client.settings.configureActor({
    actor: ref("a1"),
    settings: { env: [{ name: "WHO", value: "new" }] },
  });
  expect(await sandbox.exec("echo $WHO; kill $$", { stdin: randomBytes(2 ** 20) })).toMatchObject({
    stdout: "new\n",
    exitCode: 143,
    signal: "SIGTERM",
  });

  const content = randomBytes(3 * 2 ** 20);
  await sandbox.files.write("d/big", Readable.from([content]));
  await sandbox.suspend();
  expect((await buffer(sandbox.files.stream("d/big"))).equals(content)).toBe(true);
  expect(await sandbox.files.list("d")).toMatchObject([
    { name: "big", type: "file", size: content.length },
    { name: "hello.sh" },
  ]);
  await expect(sandbox.files.read("d/big", { maxBytes: 9 })).rejects.toThrow("over the limit of 9 bytes");
  await expect(sandbox.files.write("d", Readable.from([content, content]))).rejects.toMatchObject({
    code: "invalid_argument",
  });
  const failing = Readable.from([content]).map(() => Promise.reject(new Error("my source failed")));
  await expect(sandbox.files.write("d/cut", failing)).rejects.toThrow("my source failed");
  await sandbox.files.remove("d/big");
  await expect(sandbox.files.read("d/big")).rejects.toMatchObject({
    name: "SandboxError",
    code: "not_found",
  });

  expect(sandbox.url(80)).toBe("http://80--a1--default.localhost:7482");
  await sandbox.delete();
  await sandbox.delete();
  await expect(Sandbox.connect(berth.client, "a1")).rejects.toMatchObject({ code: Code.NotFound });
});

test("broken connections lose and repeat no byte, in either direction", async ({ sandbox, worker }) => {
  const sent = randomBytes(3 * 2 ** 20);
  const cat = await sandbox.start(["cat"], { stdin: true });
  const written = cat.write(sent).then(() => cat.closeInput());
  const received: Uint8Array[] = [];
  for await (const { bytes } of cat.output()) if (received.push(bytes) % 12 === 1) worker.breakConnections();
  await written.catch(({ code }) => expect(code).toBe("not_found"));
  expect(Buffer.concat(received).equals(sent)).toBe(true);
});

test("a command waits for a slow reader, and runs free once that has left", async ({ sandbox, worker }) => {
  const flood = await sandbox.start("head -c 4000000 /dev/zero; touch done");
  await sandbox.exec("head -c 4000000 /dev/zero");
  expect(existsSync(join(worker.directory, "done"))).toBe(false);
  await flood.detach();
  await expect
    .poll(async () => (await sandbox.processes()).find(({ pid }) => pid === flood.pid)?.exit)
    .toEqual({ exitCode: 0 });
  await expect(flood.reattach()).rejects.toMatchObject({ code: "data_loss" });
  const again = await sandbox.attach(flood.pid);
  expect(again.outputLost).toBe(true);
  expect((await readUntil(again)).length).toBeLessThan(1.1 * 2 ** 20);
});

test("a terminal is resized, interrupted, and attached to again after a suspend", async ({
  sandbox,
  berth,
}) => {
  const script = 'trap "stty size" WINCH; trap "exit 9" INT; stty size; while :; do sleep .05; done';
  const shell = await sandbox.start(script, { pty: { cols: 80, rows: 24 } });
  expect(await readUntil(shell, "\n")).toBe("24 80\r\n");
  await sandbox.suspend();
  await expect(shell.wait()).rejects.toMatchObject({
    code: "aborted",
    message: expect.stringContaining("SUSPENDED"),
  });
  expect((await berth.getActor("a1")).status.workerAssignment).toBeUndefined();
  await shell.reattach();
  await shell.resize({ cols: 100, rows: 9 });
  expect(await readUntil(shell, "\n")).toMatch(/^9 100\r\n/);
  await shell.write("\x03");
  expect(await shell.wait()).toEqual({ exitCode: 9 });
  expect((await sandbox.exec(["seq", "50000"], { pty: { cols: 80, rows: 24 } })).stdout).toBe(
    Array.from({ length: 50_000 }, (_, index) => `${index + 1}\r\n`).join(""),
  );
});

test("exec kills a command that passes its limits", async ({ sandbox }) => {
  await expect(sandbox.exec(["yes"], { maxBytes: 1000 })).rejects.toMatchObject({
    code: "resource_exhausted",
  });
  await expect(sandbox.exec(["sleep", "60"], { timeoutMs: 200 })).rejects.toMatchObject({
    code: "deadline_exceeded",
  });
  const stop = new AbortController();
  const stopped = sandbox.exec("touch started; sleep 60", { signal: stop.signal });
  await expect.poll(async () => (await sandbox.files.list(".")).length).toBe(1);
  await sandbox.exec(["true"]);
  stop.abort(new Error("enough"));
  await expect(stopped).rejects.toThrow("enough");
  await expect
    .poll(async () => (await sandbox.processes()).map(({ exit }) => exit?.exitCode).sort())
    .toEqual([0, 137, 137, 137]);
});

test("a guest that lies gets an error, not a result", async ({ sandbox, worker }) => {
  let answer;
  const liar = createServer((_, response) => answer(response)).listen(0, "127.0.0.1");
  onTestFinished(() => void liar.close().closeAllConnections());
  await once(liar, "listening");
  worker.port = liar.address().port;
  const started = envelope(0, '{"event":{"start":{"pid":5}}}');
  for (const [body, message] of [
    [Buffer.from([0, 255, 255, 255, 255]), "over the limit"],
    [envelope(0, "{"), "malformed"],
    [started, "cut short"],
    [Buffer.concat([started, envelope(2, "{}")]), "did not say how process 5 ended"],
  ]) {
    answer = (response) => response.end(body);
    await expect(sandbox.exec("true")).rejects.toThrow(message);
  }
  answer = (response) => response.write("half", () => response.destroy());
  await expect(buffer(sandbox.files.stream("f"))).rejects.toMatchObject({ code: "unavailable" });
  answer = (response) => response.writeHead(500).end("x".repeat(2 ** 20));
  await expect(sandbox.files.list(".")).rejects.toThrow("over the limit");
});

test("importing the package loads no server, database or Kubernetes code", ({ worker }) => {
  const list = join(worker.directory, "loaded");
  const hooks = `import { appendFileSync } from "node:fs";
    export const load = (url, context, next) => (appendFileSync(${JSON.stringify(list)}, url + "\\n"), next(url, context));`;
  const script = `(await import("node:module")).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hooks)}`)});
    await import(${JSON.stringify(`${DIST}/index.js`)});`;
  execFileSync(process.execPath, ["--input-type=module", "-e", script]);
  const loaded = readFileSync(list, "utf8").split("\n");
  expect(loaded.join()).toContain("client/sandbox/sandbox.js");
  const heavy =
    /dist\/src\/(server|api|control|domain|ledger|store|kubernetes)\/|node_modules\/(better-sqlite3|pg|@kubernetes|@grpc)\//;
  expect(loaded.filter((url) => heavy.test(url))).toEqual([]);
});
