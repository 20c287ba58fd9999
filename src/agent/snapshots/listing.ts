import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";

// tar saves some files without complaint and then cannot restore them. Its listing of what it saved shows
// those, so that the save can fail while the workload still has its files.

/** Linux's limit on a path. */
const PATH_BYTES_MAX = 4095;
/** Enough of a path to find it by. */
const SHOWN_PATH_CHARACTERS = 200;

/** Has tar write a line for each member, such as `-r--r--r--* 0/0 2 1970-01-01 00:00 "./name"`. */
export function listingFlags(listing: string): string[] {
  return ["--verbose", "--verbose", "--utc", "--quoting-style=c", `--index-file=${listing}`];
}

export async function checkRestorable(listing: string): Promise<void> {
  const isRoot = process.getuid?.() === 0;
  let fault: string | undefined;
  const lines = createInterface(createReadStream(listing));
  lines.on("line", (line) => (fault ??= faultOf(line, isRoot)));
  await once(lines, "close");
  if (fault) throw new Error(fault);
}

function faultOf(line: string, isRoot: boolean): string | undefined {
  const [, path = ""] = /"((?:[^"\\]|\\.)*)/.exec(line) ?? [];
  // An escape, such as `\n` or `\377`, stands for one byte.
  if (path.replace(/\\([0-7]{3}|.)/g, "?").length > PATH_BYTES_MAX)
    return `a path of over ${PATH_BYTES_MAX} bytes could not be restored; shorten ${path.slice(0, SHOWN_PATH_CHARACTERS)}...`;
  // `*` marks extended attributes. tar 1.34 sets the mode first, and setting them needs write permission.
  if (!isRoot && /^..-.{7}\*/.test(line))
    return `only root could restore ${path}, which is read-only and has extended attributes; make it writable`;
  return undefined;
}
