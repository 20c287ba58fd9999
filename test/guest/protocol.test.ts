import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { Code, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { expect, onTestFinished, test } from "vitest";
import { EventType, Filesystem, FileType } from "../../gen/filesystem/filesystem_pb.js";
import { Process, Signal } from "../../gen/process/process_pb.js";
import { collect } from "../../src/guest/byte-reader.js";
import { filesIn } from "../../src/guest/files/multipart.js";
import { scratch } from "../agent/scratch.js";
import { isAlive } from "../agent/support.js";
import { DIST, startGuest } from "./support.js";

/** A guest, and Connect's own clients for it, which refuse any field that the protos lack. */
async function guest(options = {}) {
  const directory = scratch();
  const started = await startGuest(directory, options);
  onTestFinished(() => void started.child.kill("SIGKILL"));
  const baseUrl = `http://127.0.0.1:${started.port}`;
  const jsonOptions = { ignoreUnknownFields: false };
  const transport = createConnectTransport({
    baseUrl,
    httpVersion: "1.1",
    useBinaryFormat: false,
    jsonOptions,
  });
  const [processes, files] = [createClient(Process, transport), createClient(Filesystem, transport)];
  const http = (path, init?) => fetch(baseUrl + path, init);
  return { ...started, directory, baseUrl, processes, files, http };
}

const shell = (script: string, more = {}) => ({ cmd: "sh", args: ["-c", script], ...more });
const tagged = (value: string) => ({ process: { selector: { case: "tag" as const, value } } });
const basic = (user: string) => ({ headers: { authorization: `Basic ${btoa(`${user}:`)}` } });
const next = async (events) => (await events.next()).value.event.event;

async function resultOf(events) {
  const result = { stdout: "", stderr: "", pty: "" };
  for await (const { event } of events) {
    const { case: kind, value } = event.event;
    if (kind === "data") result[value.output.case] += Buffer.from(value.output.value);
    if (kind === "end") Object.assign(result, value);
  }
  return result;
}

/** Starts a command, and leaves once it has its process id. */
async function startAndLeave(processes, request, headers = {}) {
  const leave = new AbortController();
  const { value } = await next(
    processes.start(request, { signal: leave.signal, headers })[Symbol.asyncIterator](),
  );
  leave.abort();
  return value.pid;
}

test("the guest's folder runs alone, passes signals to its entrypoint, and exits as that does", async () => {
  const copy = scratch();
  fs.cpSync(`${DIST}/guest`, copy, { recursive: true });
  fs.writeFileSync(join(copy, "package.json"), '{"type":"module"}');
  const args = [
    "--",
    "sh",
    "-c",
    'trap "exit 7" USR1; echo "[$NODE_OPTIONS$BERTH_GUEST_PORT]"; while :; do sleep .05; done',
  ];
  const { child, exited, output, http } = await guest({
    main: join(copy, "main.js"),
    args,
    env: { BERTH_GUEST_PASS_NODE_OPTIONS: "--x" },
  });
  expect((await http("/health")).status).toBe(204);
  await expect.poll(output).toContain("[--x]");
  child.kill("SIGUSR1");
  expect(await exited).toBe(7);
});

test("a command gets real pipes, its layers of variables, and its user", async () => {
  const { processes, directory } = await guest({ env: { A: "guest", B: "guest", C: "guest" } });
  const headers = { "berth-env": btoa(JSON.stringify({ B: "actor", C: "actor" })) };
  const process = shell("echo $A $B $C $BERTH_GUEST_PORT; pwd >/dev/stderr; exit 3", { envs: { C: "é=\n" } });
  expect(await resultOf(processes.start({ process }, { headers }))).toMatchObject({
    stdout: "guest actor é=\n",
    stderr: `${directory}\n`,
    exitCode: 3,
    exited: true,
  });
  const { username, homedir } = userInfo();
  const asUser = (user) => resultOf(processes.start({ process: shell("id -un; echo $HOME") }, basic(user)));
  expect((await asUser(username)).stdout).toBe(`${username}\n${homedir}\n`);
  await expect(asUser("no-such-user")).rejects.toMatchObject({ code: Code.Unauthenticated });
  const other = await asUser("nobody").catch(({ code }) => code);
  // Only root can change to another user, and "nobody" may not be able to enter the scratch directory.
  expect(other).toBe(username === "root" ? Code.InvalidArgument : Code.PermissionDenied);
});

test("a command that cannot start is an error, with or without a terminal", async () => {
  const { processes, http } = await guest();
  for (const pty of [undefined, { size: { cols: 80, rows: 24 } }]) {
    const codeOf = (process) => resultOf(processes.start({ process, pty })).catch(({ code }) => code);
    expect(await codeOf({ cmd: "echo no shell" })).toBe(Code.NotFound);
    expect(await codeOf({ cmd: "/etc/passwd" })).toBe(Code.PermissionDenied);
    expect(await codeOf({ cmd: "true", cwd: "/missing" })).toBe(Code.InvalidArgument);
    expect(await codeOf({ cmd: "true", args: ["\0"] })).toBe(Code.InvalidArgument);
  }
  const post = (body) =>
    http("/process.Process/List", { method: "POST", body, headers: { "content-type": "application/json" } });
  expect((await post("[")).status).toBe(400);
  expect(await (await post(" ".repeat(9 * 2 ** 20))).text()).toContain("over the limit");
});

test("a command outlives its connection, and keeps what it wrote meanwhile", async () => {
  const { processes } = await guest();
  const pid = await startAndLeave(processes, { process: { cmd: "cat" }, tag: "t" });
  expect((await processes.list({})).processes).toMatchObject([{ pid, tag: "t", config: { cmd: "cat" } }]);
  const input = (text) => ({ input: { case: "stdin" as const, value: Buffer.from(text) } });
  for (let repeat = 0; repeat < 2; repeat++)
    await processes.sendInput({ ...tagged("t"), input: input("a"), requestId: "1" });
  await processes.streamInput(
    Readable.from([
      { event: { case: "start", value: tagged("t") } },
      { event: { case: "data", value: { input: input("b") } } },
    ]),
  );
  await processes.closeStdin(tagged("t"));
  await expect.poll(async () => (await processes.list({})).processes).toEqual([]);
  expect(await resultOf(processes.connect({ ...tagged("t"), position: 0n }))).toMatchObject({
    stdout: "ab",
    exitCode: 0,
  });
  await expect(processes.sendSignal({ ...tagged("t"), signal: Signal.SIGKILL })).rejects.toMatchObject({
    code: Code.NotFound,
  });
});

test("a quiet stream is pinged, a time limit kills, and a background job does not hold the result back", async () => {
  const { processes } = await guest();
  const headers = { "keepalive-ping-interval": "1" };
  const started = processes.start({ process: shell("sleep 60; :"), tag: "q" }, { headers });
  const quiet = started[Symbol.asyncIterator]();
  await next(quiet);
  const pid = await startAndLeave(processes, { process: { cmd: "cat" } }, { "connect-timeout-ms": "1000" });
  const job = Number((await resultOf(processes.start({ process: shell("sleep 60 & echo $!") }))).stdout);
  expect(isAlive(job)).toBe(true);
  process.kill(job);
  expect((await next(quiet)).case).toBe("keepalive");
  await processes.sendSignal({ ...tagged("q"), signal: Signal.SIGTERM });
  expect(await resultOf({ [Symbol.asyncIterator]: () => quiet })).toMatchObject({
    exitCode: -1,
    exited: false,
  });
  await expect.poll(() => isAlive(pid)).toBe(false);
});

test("files go in raw, zipped or as a form, and are listed, moved and removed", async () => {
  const { files, http, directory } = await guest();
  const upload = (query, body, headers = {}) => http(`/files?${query}`, { method: "POST", body, headers });
  const zipped = await upload("path=a/b", gzipSync("zip"), {
    "content-encoding": "gzip",
    "x-metadata-Key": "v",
  });
  expect(await zipped.json()).toEqual([
    { name: "b", type: "file", path: `${directory}/a/b`, metadata: { key: "v" } },
  ]);
  const form = new FormData();
  form.append("file", new Blob(["\r\n--"]), 'a/é"');
  form.append("file", new Blob([]), "empty");
  expect(await (await upload("", form)).json()).toHaveLength(2);
  expect(await (await http("/files?path=a/%C3%A9%22")).text()).toBe("\r\n--");

  await files.move({ source: "a", destination: "x/y" });
  expect((await files.listDir({ path: "x", depth: 2 })).entries).toMatchObject([
    { name: "y", type: FileType.DIRECTORY },
    { name: "b", size: 3n, owner: userInfo().username, metadata: { key: "v" } },
    { name: 'é"' },
  ]);
  await expect(files.makeDir({ path: "x" })).rejects.toMatchObject({ code: Code.AlreadyExists });
  await expect(files.makeDir({ path: "empty" })).rejects.toMatchObject({ code: Code.InvalidArgument });
  await expect(files.remove({ path: "" })).rejects.toMatchObject({ code: Code.InvalidArgument });
  await files.remove({ path: "x" });
  await expect(files.stat({ path: "x" })).rejects.toMatchObject({ code: Code.NotFound });

  execFileSync("mkfifo", [join(directory, "pipe")]);
  const refused = [
    http("/files?path=x"),
    http("/files?path=."),
    http("/files?path=pipe"),
    upload("path=z", "not zipped", { "content-encoding": "gzip" }),
  ];
  expect((await Promise.all(refused)).map(({ status }) => status)).toEqual([404, 400, 400, 400]);

  // A call that is refused leaves no trace.
  expect((await upload("path=.", "x", { "x-metadata-key": "v" })).status).toBe(400);
  expect((await files.stat({ path: "." })).entry!.metadata).toEqual({});
  await expect(files.move({ source: "missing", destination: "new/name" })).rejects.toMatchObject({
    code: Code.NotFound,
  });
  expect(fs.existsSync(join(directory, "new"))).toBe(false);
});

test("a form gives the same files wherever its bytes are split", async () => {
  const part = (name, content) =>
    `--B\r\nContent-Disposition: form-data; name="file"; filename="${name}"\r\n\r\n${content}\r\n`;
  const body = Buffer.from(`${part("a", "x\r\n--")}${part("b", "")}--B--\r\n`);
  for (let at = 0; at < body.length; at++) {
    const found = {};
    for await (const { filename, content } of filesIn(
      Readable.from([body.subarray(0, at), body.subarray(at)]),
      "; boundary=B",
    ))
      found[filename] = String(await collect(content, 99));
    expect(found).toEqual({ a: "x\r\n--", b: "" });
  }
});

test("a watch names each kind of change, streamed or polled", async () => {
  const { files, directory } = await guest();
  fs.mkdirSync(join(directory, "top/d"), { recursive: true });
  const events = files.watchDir({ path: "top", includeEntry: true })[Symbol.asyncIterator]();
  expect((await events.next()).value.event.case).toBe("start");
  const watcher = await files.createWatcher({ path: "top", recursive: true });
  execFileSync("sh", ["-c", "cd top; echo >d/a; chmod 600 d/a; mv d/a d/b; rm d/b; mkdir e"], {
    cwd: directory,
  });
  const seen: string[] = [];
  const poll = async () => {
    for (const { type, name } of (await files.getWatcherEvents(watcher)).events)
      seen.push(`${EventType[type]} ${name}`);
    return seen.join();
  };
  await expect.poll(poll).toBe("CREATE d/a,WRITE d/a,CHMOD d/a,RENAME d/a,CREATE d/b,REMOVE d/b,CREATE e");
  expect((await events.next()).value.event.value).toMatchObject({
    name: "e",
    entry: { type: FileType.DIRECTORY },
  });
  await files.removeWatcher(watcher);
  await expect(files.getWatcherEvents(watcher)).rejects.toMatchObject({ code: Code.NotFound });
  await files.remove({ path: "top" });
  await expect(Readable.from({ [Symbol.asyncIterator]: () => events }).toArray()).rejects.toThrow(
    "was removed",
  );
});
