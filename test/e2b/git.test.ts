import type { Sandbox } from "e2b";
import { expect, test } from "vitest";
import { failure, output, shareSandbox } from "./support.js";

const PRIVATE = "http://git.test/private.git";
const LOGIN = { username: "me", password: "secret" };

let sandbox: Sandbox;
let git: Sandbox["git"];
shareSandbox(async (shared) => {
  ({ git } = sandbox = shared);
  await git.configureUser("Ada", "ada@example.test");
});

async function commitFile(repository: string, name: string) {
  await sandbox.files.write(`${repository}/${name}`, name);
  await git.add(repository, { files: [name] });
  await git.commit(repository, `add ${name}`);
}

test("a repository is made, staged, committed and rolled back", async () => {
  const changes = async () =>
    (await git.status("local")).fileStatus.map(({ name, status }) => `${name} ${status}`);
  await git.init("local", { initialBranch: "main" });
  await commitFile("local", "a");
  await sandbox.files.writeFiles(["a", "b"].map((name) => ({ path: `local/${name}`, data: "changed" })));
  await git.add("local");
  expect(await changes()).toEqual(["a modified", "b added"]);
  await git.restore("local", { paths: ["a"], staged: true, worktree: true, source: "HEAD" });
  await git.commit("local", "by another", {
    authorName: "Bo",
    authorEmail: "bo@example.test",
    allowEmpty: true,
  });
  expect(await output(sandbox, "git log --format=%an", { cwd: "local" })).toBe("Bo\nAda");
  await git.reset("local", { mode: "mixed", target: "HEAD~" });
  expect(await changes()).toEqual(["b untracked"]);
  expect(await failure(git.status("/etc"))).toMatch(/^CommandExitError/);
});

test("branches, remotes and settings are kept", async () => {
  await git.init("branches", { initialBranch: "main" });
  await commitFile("branches", "a");
  await git.createBranch("branches", "topic");
  await commitFile("branches", "b");
  expect(await git.branches("branches")).toEqual({ branches: ["main", "topic"], currentBranch: "topic" });
  await git.checkoutBranch("branches", "main");
  expect(await failure(git.deleteBranch("branches", "topic"))).toMatch(/^CommandExitError/);
  await git.deleteBranch("branches", "topic", { force: true });
  expect((await git.branches("branches")).branches).toEqual(["main"]);

  await git.init("bare.git", { bare: true });
  await git.remoteAdd("branches", "origin", "/absent");
  await git.remoteAdd("branches", "origin", "/home/user/bare.git", { overwrite: true, fetch: true });
  expect([await git.remoteGet("branches", "origin"), await git.remoteGet("branches", "no")]).toEqual([
    "/home/user/bare.git",
    undefined,
  ]);
  expect(await failure(git.pull("branches"))).toMatch(/^GitUpstreamError/);
  expect(await failure(git.push("branches"))).toMatch(/^GitUpstreamError/);

  const local = { scope: "local", path: "branches" } as const;
  await git.setConfig("a.b", "c d", local);
  expect([await git.getConfig("a.b", local), await git.getConfig("a.b")]).toEqual(["c d", undefined]);
});

test("a private remote takes credentials, for one call or for all", async () => {
  expect(await failure(git.clone(PRIVATE))).toMatch(/^GitAuthError/);
  await git.init("first", { initialBranch: "main" });
  await git.remoteAdd("first", "origin", PRIVATE);
  await commitFile("first", "a");
  await git.push("first", { ...LOGIN, branch: "main" });
  await git.clone(PRIVATE, { ...LOGIN, path: "second", branch: "main", depth: 1 });
  expect(await git.remoteGet("second", "origin")).toBe(PRIVATE);
  expect(await failure(git.pull("second"))).toMatch(/^GitAuthError/);

  await git.dangerouslyAuthenticate({ ...LOGIN, host: "git.test", protocol: "http" });
  await commitFile("first", "b");
  await git.push("first");
  await git.pull("second");
  expect(await sandbox.files.read("second/b")).toBe("b");
});
