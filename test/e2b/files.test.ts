import { randomBytes } from "node:crypto";
import { type FilesystemEvent, FileType, type Sandbox } from "e2b";
import { describe, expect, test } from "vitest";
import { failure, output, shareSandbox, visit } from "./support.js";

let sandbox: Sandbox;
let files: Sandbox["files"];
shareSandbox((shared) => ({ files } = sandbox = shared));

describe("files", () => {
  const content = randomBytes(2 ** 20);
  const isContent = (bytes: ArrayBuffer | Uint8Array) => content.equals(new Uint8Array(bytes));

  test.for([{}, { gzip: true }, { useOctetStream: true }])(
    "are written in every form, with %o",
    async (options) => {
      const forms = [new Uint8Array(content).buffer, new Blob([content]), new Blob([content]).stream()];
      for (const [index, data] of forms.entries()) {
        const path = `forms/é &${index}`;
        expect(await files.write(path, data, options)).toMatchObject({
          name: `é &${index}`,
          type: "file",
          path: `/home/user/${path}`,
        });
        expect(isContent(await files.read(path, { format: "bytes" }))).toBe(true);
        await files.remove(path);
      }
    },
  );

  test("are read in every form", async () => {
    await files.write("read", new Blob([content]));
    expect(isContent(await (await files.read("read", { format: "blob", gzip: true })).arrayBuffer())).toBe(
      true,
    );
    expect(isContent(await new Response(await files.read("read", { format: "stream" })).arrayBuffer())).toBe(
      true,
    );
    await files.write("read", "");
    expect([await files.read("~/read"), await files.read("read", { format: "bytes" })]).toEqual([
      "",
      new Uint8Array(),
    ]);
  });

  test("are written together, for a user, with metadata", async () => {
    const entries = ["/srv/many/a", "/srv/many/deep/b"].map((path) => ({ path, data: path }));
    const written = await files.writeFiles(entries, { user: "app", metadata: { kind: "note" } });
    expect(written.map(({ path }) => path)).toEqual(entries.map(({ path }) => path));
    expect(await files.getInfo("/srv/many/a")).toMatchObject({
      ...{ name: "a", type: FileType.FILE, size: 11, owner: "app", group: "app", mode: 0o644 },
      ...{ permissions: "-rw-r--r--", metadata: { kind: "note" }, modifiedTime: expect.any(Date) },
    });
    await files.write([{ path: "own", data: "mine" }]);
    expect(await output(sandbox, "stat -c %U own; cat /srv/many/deep/b")).toBe("user\n/srv/many/deep/b");
  });

  test("are listed, renamed and removed", async () => {
    const listed = async (depth?: number) =>
      (await files.list("tree", { depth })).map(({ name, type }) => `${name} ${type}`);
    expect([await files.makeDir("tree/a/b"), await files.makeDir("tree/a/b")]).toEqual([true, false]);
    await sandbox.commands.run("ln -s a tree/link");
    expect([await listed(), await listed(2)]).toEqual([
      ["a dir", "link symlink"],
      ["a dir", "b dir", "link symlink"],
    ]);
    expect((await files.getInfo("tree/link")).symlinkTarget).toBe("a");
    expect(await files.rename("tree/a", "tree/c")).toMatchObject({
      path: "/home/user/tree/c",
      type: FileType.DIR,
    });
    expect([await files.exists("tree/a"), await files.exists("tree/c/b")]).toEqual([false, true]);
    await files.remove("tree");
    expect(await files.exists("tree")).toBe(false);
  });

  test("raise the SDK's own errors", async () => {
    const missing = [
      files.read("no"),
      files.read("no", { format: "stream" }),
      files.getInfo("no"),
      files.list("no"),
      files.rename("no", "x"),
      files.watchDir("no", () => {}),
    ];
    for (const message of await Promise.all(missing.map(failure)))
      expect(message).toMatch(/^FileNotFoundError/);
    const misused = [
      files.read("/etc"),
      files.write("/etc", "x"),
      files.makeDir("/etc/passwd"),
      files.watchDir("/etc/passwd", () => {}),
    ];
    for (const message of await Promise.all(misused.map(failure)))
      expect(message).toMatch(/^InvalidArgumentError/);
    expect(await failure(files.read("x", { user: "absent" }))).toMatch(/^AuthenticationError/);
  });
});

describe("a watch", () => {
  test("reports each kind of change, in subdirectories too", async () => {
    const events: FilesystemEvent[] = [];
    await files.makeDir("watched/sub");
    const options = { recursive: true, includeEntry: true, allowNetworkMounts: true };
    const watch = await files.watchDir("watched", (event) => void events.push(event), options);
    await files.write("watched/sub/a", "abc");
    await expect.poll(() => events.map(({ entry }) => entry?.size)).toContain(3);
    await sandbox.commands.run("cd watched/sub; chmod 600 a; mv a b; rm b");
    await expect
      .poll(() => events.map(({ type, name }) => `${type} ${name}`))
      .toEqual(
        expect.arrayContaining([
          "create sub/a",
          "write sub/a",
          "chmod sub/a",
          "rename sub/a",
          "remove sub/b",
        ]),
      );
    await watch.stop();
  });

  test("ends at its timeout", async () => {
    const ended = await new Promise<Error | undefined>(
      (onExit) => void files.watchDir("/srv", () => {}, { timeoutMs: 2000, onExit }),
    );
    expect(ended?.name).toBe("TimeoutError");
  });
});

describe("a signed URL", () => {
  const open = (url: string, body?: string) =>
    visit(sandbox, 49983, url.slice(url.indexOf("/files")), {}, body);

  test("writes and reads its one file, by host name", async () => {
    const upload = await sandbox.uploadUrl("/srv/signed file", { user: "app", useSignatureExpiration: 600 });
    expect((await open(upload, "signed")).status).toBe(200);
    expect((await files.getInfo("/srv/signed file")).owner).toBe("app");
    const download = await sandbox.downloadUrl("/srv/signed file");
    expect(await open(download)).toMatchObject({ status: 200, body: "signed" });

    const misuses = [
      open(upload),
      open(download, "overwritten"),
      open(download.replace("srv", "etc")),
      open(upload.replace(/expiration=\d/, "expiration=9"), "later"),
      open("/files?path=/etc/passwd"),
      visit(sandbox, 49983, `/tree${new URL(download).search}`),
    ];
    expect((await Promise.all(misuses)).map(({ status }) => status)).toEqual(misuses.map(() => 401));
  });

  test("to read a file with colons in its name writes no other", async () => {
    const path = "/srv/kept:write:root:0";
    await files.write(path, "odd");
    const download = new URL(await sandbox.downloadUrl(path));
    expect((await open(download.href)).body).toBe("odd");
    download.searchParams.set("path", "/srv/kept");
    download.searchParams.set("username", "root:0:read:");
    expect((await open(download.href, "written")).status).toBe(401);
    expect(await files.exists("/srv/kept")).toBe(false);
  });

  test("expires, and says what it lacks if it has no host name", async () => {
    const url = await sandbox.downloadUrl("/etc/passwd", { useSignatureExpiration: -1 });
    expect(await open(url)).toMatchObject({ status: 401, body: expect.stringContaining("has expired") });
    expect(await (await fetch(url)).json()).toEqual({
      code: 400,
      message: expect.stringContaining("getHost(49983)"),
    });
  });
});
