/**
 * A tree travels as records, each a line of JSON. It is one file or one directory, and then `end`.
 *
 * - A `directory` is followed by what it holds, and then `close`.
 * - A `file` is followed by `data` records, and then `close`. After each `data` come `length` raw bytes.
 * - A `hardlink` is a further name for the earlier file that has the same `id`.
 * - A `failure` can come in place of any record, and nothing follows it.
 *
 * A name is one step of a path, and the receiver names the top itself. Unlike an archive, then, a tree has no way
 * to name a place outside the copy. Names and targets are in base64, since they need not be UTF-8.
 */
export type TreeRecord =
  | { type: "directory" | "file"; name: string; mode: number; modifiedMs: number; id?: number }
  | { type: "symlink"; name: string; target: string }
  | { type: "hardlink"; name: string; id: number }
  | { type: "data"; length: number }
  | { type: "failure"; message: string }
  | { type: "close" | "end" };

/** Both ends remember each file that has several names. Past this many, further names become copies. */
export const LINKED_FILES_MAX = 20_000;

export function childPath(directory: Buffer, name: Buffer): Buffer {
  return Buffer.concat([directory, Buffer.from("/"), name]);
}
