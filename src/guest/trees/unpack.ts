import { randomUUID } from "node:crypto";
import * as fs from "node:fs/promises";
import { dirname, join } from "node:path";
import { ByteReader, collect } from "../byte-reader.js";
import { ifMissing, invalid } from "../errors.js";
import { Fields } from "../fields.js";
import { childPath, LINKED_FILES_MAX } from "./records.js";

/** Room for the longest name and link target. */
const RECORD_BYTES_MAX = 16 * 1024;

export interface Destination {
  /** As with `cp`, the copy goes into this if it is a directory, and otherwise takes its place. */
  readonly path: string;
  /** The copy's name in such a directory. With `.`, a directory's contents go straight there. */
  readonly name: string;
  /** The bits of each mode to keep. */
  readonly modeMask: number;
  readonly owner?: { readonly uid: number; readonly gid: number };
}

/**
 * Writes a tree that may come from a hostile sender, and rejects unless all of it came. It never goes through a
 * link below the destination: it enters only real directories, and puts each file in place by renaming a new one.
 * So a copy that is cut short leaves no half-written file either.
 */
export async function unpackTree(source: AsyncIterable<Uint8Array>, destination: Destination): Promise<void> {
  const { modeMask, owner } = destination;
  const reader = new ByteReader(source);
  const linked = new Map<number, Buffer>();

  async function next(): Promise<Fields> {
    const record = Fields.parse(await collect(reader.until("\n"), RECORD_BYTES_MAX), "a record of the copy");
    if (record.text("type") === "failure") throw invalid(record.text("message"));
    return record;
  }

  async function* untilClose(): AsyncGenerator<Fields> {
    for (let record = await next(); record.text("type") !== "close"; record = await next()) yield record;
  }

  async function* content(): AsyncGenerator<Buffer> {
    for await (const record of untilClose()) {
      if (record.text("type") !== "data") throw malformed();
      yield* reader.take(record.count("length"));
    }
  }

  async function setAttributes(path: Buffer, record: Fields): Promise<void> {
    if (owner) await fs.lchown(path, owner.uid, owner.gid);
    await fs.utimes(path, new Date(), new Date(record.count("modifiedMs")));
    await fs.chmod(path, record.count("mode", 0o7777) & modeMask);
  }

  async function unpack(path: Buffer, record: Fields): Promise<void> {
    switch (record.text("type")) {
      case "directory": {
        const existing = await fs.lstat(path).catch(ifMissing);
        if (existing && !existing.isDirectory())
          throw invalid(`'${path.toString()}' is there, and is not a directory`);
        if (!existing) await fs.mkdir(path, 0o700);
        for await (const child of untilClose()) await unpack(childPath(path, nameOf(child)), child);
        if (!existing) await setAttributes(path, record);
        return;
      }
      case "file":
        if (record.has("id")) linked.set(record.count("id", LINKED_FILES_MAX), path);
        return replace(path, async (draft) => {
          await fs.writeFile(draft, content(), { flag: "wx", mode: 0o600 });
          await setAttributes(draft, record);
        });
      case "symlink":
        return replace(path, async (draft) => {
          await fs.symlink(record.bytes("target"), draft);
          if (owner) await fs.lchown(draft, owner.uid, owner.gid);
        });
      case "hardlink": {
        const original = linked.get(record.count("id"));
        // The sender may have replaced that file with a symbolic link, which some systems' `link` follows.
        if (!original || !(await fs.lstat(original)).isFile()) throw malformed();
        return replace(path, (draft) => fs.link(original, draft));
      }
      default:
        throw malformed();
    }
  }

  const top = await next();
  if (!["file", "directory"].includes(top.text("type"))) throw malformed();
  await unpack(Buffer.from(await topPath(destination, top.text("type"))), top);
  if ((await next()).text("type") !== "end" || !(await reader.atEnd())) throw malformed();
}

async function topPath({ path, name }: Destination, type: string): Promise<string> {
  if ((await fs.stat(path).catch(ifMissing))?.isDirectory()) return join(await fs.realpath(path), name);
  const parent = path.endsWith("/") && type === "file" ? path : dirname(path);
  if (!(await fs.stat(parent).catch(ifMissing))) throw invalid(`there is no directory '${parent}'`);
  if ((await fs.lstat(path).catch(ifMissing))?.isSymbolicLink())
    throw invalid(`'${path}' is a symbolic link: name the file that it leads to`);
  return path;
}

/** `make` creates the new file under the name that it is given, which is then renamed to `path`. */
async function replace(path: Buffer, make: (draft: Buffer) => Promise<void>): Promise<void> {
  const existing = await fs.lstat(path).catch(ifMissing);
  if (existing && !existing.isFile() && !existing.isSymbolicLink())
    throw invalid(`'${path.toString()}' is there, and is not a regular file`);
  const draft = Buffer.concat([
    path.subarray(0, path.lastIndexOf("/") + 1),
    Buffer.from(`.berth-${randomUUID()}`),
  ]);
  try {
    await make(draft);
    await fs.rename(draft, path);
  } catch (error) {
    await fs.unlink(draft).catch(() => undefined);
    if (error instanceof Error)
      error.message = error.message.replace(draft.toString(), () => path.toString());
    throw error;
  }
}

function nameOf(record: Fields): Buffer {
  const name = record.bytes("name");
  if (/^\.{0,2}$|[/\0]/.test(name.toString("latin1"))) throw malformed();
  return name;
}

function malformed(): Error {
  return invalid("the copy is malformed");
}
