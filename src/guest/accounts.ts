import { existsSync } from "node:fs";
import { appendFile, chown, mkdir, readFile } from "node:fs/promises";
import { ifMissing, invalid } from "./errors.js";

/** Where the numbers of ordinary users begin. */
const FIRST_ID = 1000;

/** The last user that was asked for. Requests that come together must not each add it. */
let latest: { readonly name: string; readonly added: Promise<void> } | undefined;

/** The rows of /etc/passwd or /etc/group. */
export async function readAccounts(file: string): Promise<string[][]> {
  const text = (await readFile(file, "utf8").catch(ifMissing)) ?? "";
  return text
    .split("\n")
    .map((line) => line.split(":"))
    .filter((row) => /^\d+$/.test(row[2] ?? ""));
}

export function defaultShell(): string {
  return existsSync("/bin/bash") ? "/bin/bash" : "/bin/sh";
}

/** Gives the sandbox a user of this name, with a group and a home. */
export function addUserIfMissing(name: string): Promise<void> {
  if (latest?.name !== name) {
    const added = addUser(name).catch((error: unknown) => {
      latest = undefined;
      throw error;
    });
    latest = { name, added };
  }
  return latest.added;
}

async function addUser(name: string): Promise<void> {
  if (!/^[a-z_][a-z0-9_-]{0,31}$/.test(name)) throw invalid(`'${name}' cannot be the name of a user`);
  const [users, groups] = await Promise.all([readAccounts("/etc/passwd"), readAccounts("/etc/group")]);
  if (users.some(([login]) => login === name)) return;
  const taken = new Set([...users, ...groups].map((row) => Number(row[2])));
  let uid = FIRST_ID;
  while (taken.has(uid)) uid++;
  const group = groups.find((row) => row[0] === name);
  const [gid, home] = [Number(group?.[2] ?? uid), `/home/${name}`];
  for (const directory of ["/etc", home]) await mkdir(directory, { recursive: true });
  await chown(home, uid, gid);
  if (!group) await appendLine("/etc/group", `${name}:x:${gid}:`);
  await appendLine("/etc/passwd", `${name}:*:${uid}:${gid}::${home}:${defaultShell()}`);
}

async function appendLine(file: string, line: string): Promise<void> {
  const text = await readFile(file, "utf8").catch(ifMissing);
  await appendFile(file, `${text && !text.endsWith("\n") ? "\n" : ""}${line}\n`);
}
