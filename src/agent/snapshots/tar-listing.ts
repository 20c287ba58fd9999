// tar saves some files without complaint and then cannot restore them. Its listing of what it saved shows
// those, so that the save can fail while the workload still has its files.

/** Linux's limit on a path. */
const PATH_BYTES_MAX = 4095;
/** Enough of a path to find it by. */
const SHOWN_PATH_CHARACTERS = 200;

/** Has tar print a line for each member, such as `-r--r--r--* 0/0 2 1970-01-01 00:00 "./name"`. */
export const LISTING_FLAGS = ["--verbose", "--verbose", "--utc", "--quoting-style=c"];

/** Why the member of that line could not be restored. */
export function faultInListing(line: string): string | undefined {
  const [, path = ""] = /"((?:[^"\\]|\\.)*)/.exec(line) ?? [];
  // An escape, such as `\n` or `\377`, stands for one byte.
  if (path.replace(/\\([0-7]{3}|.)/g, "?").length > PATH_BYTES_MAX)
    return `a path of over ${PATH_BYTES_MAX} bytes could not be restored; shorten ${path.slice(0, SHOWN_PATH_CHARACTERS)}...`;
  // `*` marks extended attributes. tar 1.34 sets the mode first, and setting them needs write permission.
  if (/^..-.{7}\*/.test(line) && process.getuid?.() !== 0)
    return `only root could restore ${path}, which is read-only and has extended attributes; make it writable`;
  return undefined;
}
