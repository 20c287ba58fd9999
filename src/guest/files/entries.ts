import { chown, lstat, mkdir, readlink } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { needsSwitch, type OwnerNames, type User } from "../users.js";
import { metadataOf } from "./metadata.js";

/** A file as `filesystem.EntryInfo`. A symbolic link is described, not followed. */
export async function entryOf(path: string, names: OwnerNames): Promise<object> {
  const stats = await lstat(path);
  const [type, letter] = stats.isDirectory()
    ? ["DIRECTORY", "d"]
    : stats.isSymbolicLink()
      ? ["SYMLINK", "l"]
      : ["FILE", "-"];
  const bits = "rwxrwxrwx".replace(/./g, (bit, index: number) => (stats.mode & (0o400 >> index) ? bit : "-"));
  return {
    name: basename(path),
    type: `FILE_TYPE_${type}`,
    path,
    size: String(stats.size),
    mode: stats.mode & 0o777,
    permissions: letter + bits,
    owner: names.users.get(stats.uid) ?? String(stats.uid),
    group: names.groups.get(stats.gid) ?? String(stats.gid),
    modifiedTime: stats.mtime.toISOString(),
    symlinkTarget: stats.isSymbolicLink() ? await readlink(path) : undefined,
    metadata: metadataOf(path),
  };
}

/** Makes a directory and its missing parents, which all go to the user. False means that it was there already. */
export async function makeDirectories(path: string, user: User | undefined): Promise<boolean> {
  const first = await mkdir(path, { recursive: true });
  if (first !== undefined && needsSwitch(user))
    for (let made = path; made.length >= first.length; made = dirname(made))
      await chown(made, user.uid, user.gid);
  return first !== undefined;
}
