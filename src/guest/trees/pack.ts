import { type BigIntStats, createReadStream } from "node:fs";
import { lstat, readdir, readlink, stat } from "node:fs/promises";
import { childPath, LINKED_FILES_MAX, type TreeRecord } from "./records.js";

const READ_BYTES = 256 * 1024;

/** The records of a file or a directory. A link at `top` is followed, and those below it are sent as links. */
export async function* packTree(top: string): AsyncGenerator<Buffer> {
  const linkIds = new Map<string, number>();
  const special = { count: 0, first: "" };

  async function* pack(path: Buffer, name: string, stats: BigIntStats): AsyncGenerator<Buffer> {
    const common = {
      name,
      mode: Number(stats.mode) & 0o7777,
      modifiedMs: Math.max(0, Number(stats.mtimeMs)),
    };
    const inode = `${stats.dev}:${stats.ino}`;
    const earlier = linkIds.get(inode);
    if (earlier) {
      yield line({ type: "hardlink", name, id: earlier });
    } else if (stats.isSymbolicLink()) {
      yield line({ type: "symlink", name, target: await readlink(path, "base64") });
    } else if (stats.isDirectory()) {
      yield line({ type: "directory", ...common });
      for (const each of await readdir(path, "base64")) {
        const child = childPath(path, Buffer.from(each, "base64"));
        yield* pack(child, each, await lstat(child, { bigint: true }));
      }
      yield line({ type: "close" });
    } else if (stats.isFile()) {
      if (stats.nlink > 1 && linkIds.size < LINKED_FILES_MAX) linkIds.set(inode, linkIds.size + 1);
      yield line({ type: "file", ...common, id: linkIds.get(inode) });
      for await (const chunk of createReadStream(path, { highWaterMark: READ_BYTES })) {
        yield line({ type: "data", length: (chunk as Buffer).length });
        yield chunk as Buffer;
      }
      yield line({ type: "close" });
    } else {
      special.count++;
      special.first ||= path.toString();
    }
  }

  try {
    yield* pack(Buffer.from(top), "", await stat(top, { bigint: true }));
  } catch (error) {
    yield line({ type: "failure", message: (error as Error).message });
    return;
  }
  const others = special.count > 1 ? ` and ${special.count - 1} more` : "";
  const message = `devices, sockets and named pipes are not copied, so '${special.first}'${others} had to be left out`;
  yield line(special.count > 0 ? { type: "failure", message } : { type: "end" });
}

function line(record: TreeRecord): Buffer {
  return Buffer.from(`${JSON.stringify(record)}\n`);
}
