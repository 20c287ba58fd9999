import { existsSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { resolve } from "node:path";
import { addUserIfMissing, readAccounts } from "./accounts.js";
import { GuestError, invalid } from "./errors.js";
import { header } from "./rpc.js";

// Users are read from the image's files. The guest's C library is the host's, and cannot load the image's name services.

export interface User {
  readonly name: string;
  readonly uid: number;
  readonly gid: number;
  readonly groups: readonly number[];
  readonly home: string;
  /** It is the image's user, and nobody named it. Its programs keep the image's directory and variables. */
  readonly implied?: boolean;
}

/** Where the guest was started: the image's working directory. */
const WORKING_DIRECTORY = process.cwd();

/** As `UID:GID`. It is set only if the guest runs as root for the sake of sudo, and the image has another user. */
export const IMAGE_USER = process.env.BERTH_GUEST_USER;

/** The user that a request names, or else its default. Undefined means the guest's own. */
export async function userOf(request: IncomingMessage, named?: string | null): Promise<User | undefined> {
  const [, basic = ""] = /^Basic (.*)$/i.exec(header(request, "authorization")) ?? [];
  const asked = named || Buffer.from(basic, "base64").toString().replace(/^:.*/s, "");
  const inPlaceOfRoot = process.getuid?.() === 0 && !IMAGE_USER && header(request, "berth-default-user");
  if (inPlaceOfRoot) await addUserIfMissing(inPlaceOfRoot);
  const name = asked || inPlaceOfRoot;
  if (name) return userNamed(name);
  return IMAGE_USER ? { ...(await userNamed(IMAGE_USER)), implied: true } : undefined;
}

/** Takes `NAME` or `NAME:GROUP`, by name or by number. */
export async function userNamed(text: string): Promise<User> {
  const [name = "", groupName] = text.split(":");
  const [users, groups] = await Promise.all([readAccounts("/etc/passwd"), readAccounts("/etc/group")]);
  const [login = name, , uid = name, ownGid = "0", , home = "/"] = find(users, name, "user") ?? [];
  const gid = Number(groupName ? (find(groups, groupName, "group")?.[2] ?? groupName) : ownGid);
  const ownUid = process.getuid?.();
  if (ownUid !== 0 && (ownUid !== Number(uid) || (groupName && gid !== process.getgid?.())))
    throw new GuestError(
      "permission_denied",
      `this sandbox does not run as root, so it cannot act as ${name}`,
    );
  const memberships = groups.filter((row) => row[3]?.split(",").includes(login)).map((row) => Number(row[2]));
  return { name: login, uid: Number(uid), gid, groups: [gid, ...memberships], home };
}

/** Whether commands must change to this user, and new files be given to it. */
export function needsSwitch(user: User | undefined): user is User {
  return user !== undefined && process.getuid?.() === 0;
}

/** A relative path starts at the named user's home, or else at the image's working directory. */
export function absolutePath(path: string, user: User | undefined): string {
  const home = user?.home ?? process.env.HOME ?? "/";
  if (/^~(\/|$)/.test(path)) return resolve(home, `.${path.slice(1)}`);
  return resolve(user && !user.implied && existsSync(home) ? home : WORKING_DIRECTORY, path);
}

/** As `absolutePath`, where an empty path is a mistake. */
export function requiredPath(path: string | null, user: User | undefined): string {
  if (!path) throw invalid("give a path");
  return absolutePath(path, user);
}

export interface OwnerNames {
  readonly users: ReadonlyMap<number, string>;
  readonly groups: ReadonlyMap<number, string>;
}

export async function ownerNames(): Promise<OwnerNames> {
  const byNumber = async (file: string): Promise<Map<number, string>> =>
    new Map((await readAccounts(file)).reverse().map(([name = "", , id]) => [Number(id), name]));
  return { users: await byNumber("/etc/passwd"), groups: await byNumber("/etc/group") };
}

/** A number needs no row, but a name does. */
function find(rows: readonly string[][], name: string, kind: string): string[] | undefined {
  const row = rows.find((each) => each[0] === name) ?? rows.find((each) => each[2] === name);
  if (row || /^\d{1,9}$/.test(name)) return row;
  throw new GuestError("unauthenticated", `the sandbox has no ${kind} '${name}'`);
}
