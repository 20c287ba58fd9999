import { stat } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { ByteReader, collect } from "../byte-reader.js";
import { GuestError, invalid } from "../errors.js";
import { startPerl } from "../perl.js";
import { ownerNames } from "../users.js";
import { entryOf } from "./entries.js";

/** Each watch is a process. */
const WATCHES_MAX = 64;
const RECORD_BYTES_MAX = 8192;
/** The numbers of inotify_init1 and inotify_add_watch. */
const SYSTEM_CALLS = process.arch === "x64" ? ["294", "254"] : ["26", "27"];

/**
 * Prints `READY`, and then `TYPE NAME` for each event, with a NUL after each. A failure is `FAILED REASON`.
 * Node's own watcher cannot tell a write from a change of mode, or a removal from a move.
 */
const WATCH_SCRIPT = String.raw`
use v5.20;
my ($SYS_INIT, $SYS_ADD_WATCH, $root, $recursive) = @ARGV;
my %TYPES = (0x2 => "WRITE", 0x4 => "CHMOD", 0x40 => "RENAME", 0x80 => "CREATE", 0x100 => "CREATE", 0x200 => "REMOVE");
my ($ALL_TYPES, $OVERFLOW, $IGNORED, $IS_DIRECTORY, $ENOENT) = (0x3C6, 0x4000, 0x8000, 0x40000000, 2);
($0, $|) = ("berth-watch", 1);

sub fail { print "FAILED $_[0]\0"; exit 1 }

my $descriptor = syscall($SYS_INIT + 0, 0);
open(my $events, "<&=", $descriptor) or fail($!);
my %prefixes;

# What a new directory already holds was made before its watch began, so it is announced here.
sub watch {
  my ($prefix, $announce) = @_;
  my $id = syscall($SYS_ADD_WATCH + 0, $descriptor, my $path = "$root/$prefix", $ALL_TYPES);
  $id >= 0 or $! == $ENOENT ? return : fail("$path: $!");
  $prefixes{$id} = $prefix;
  $recursive && opendir(my $directory, $path) or return;
  for my $name (grep { !/\A\.\.?\z/ } readdir $directory) {
    print "CREATE $prefix$name\0" if $announce;
    watch("$prefix$name/", $announce) if !-l "$path$name" && -d _;
  }
}

watch("", 0);
print "READY\0";
while (%prefixes && sysread($events, my $bytes, 65536)) {
  while (length $bytes) {
    my ($id, $mask, $cookie, $length) = unpack("i I I I", substr($bytes, 0, 16, ""));
    my $name = unpack("Z*", substr($bytes, 0, $length, ""));
    fail("events came faster than they were read") if $mask & $OVERFLOW;
    delete $prefixes{$id} if $mask & $IGNORED;
    my $type = $TYPES{$mask & $ALL_TYPES};
    $type && length $name && exists $prefixes{$id} or next;
    print "$type $prefixes{$id}$name\0";
    watch("$prefixes{$id}$name/", 1) if $recursive && $type eq "CREATE" && $mask & $IS_DIRECTORY;
  }
}
fail("the directory was removed");
`;

let watches = 0;

/** Resolves once the watch is in place, with its `filesystem.FilesystemEvent`s. The signal ends it. */
export async function watchDirectory(
  path: string,
  { recursive, includeEntry }: { recursive: boolean; includeEntry: boolean },
  signal: AbortSignal,
): Promise<AsyncIterable<object>> {
  if (!(await stat(path)).isDirectory()) throw invalid(`'${path}' is not a directory`);
  const names = includeEntry && (await ownerNames());
  if (watches >= WATCHES_MAX)
    throw new GuestError("resource_exhausted", `a sandbox can have at most ${WATCHES_MAX} watches`);
  const args = [...SYSTEM_CALLS, path, recursive ? "1" : ""];
  const perl = await startPerl(WATCH_SCRIPT, args, ["ignore", "pipe", "ignore"]);
  watches++;
  perl.on("exit", () => watches--);
  const output = perl.stdout as Readable;
  const stop = (): void => {
    perl.kill("SIGKILL");
    output.destroy();
  };
  if (signal.aborted) stop();
  signal.addEventListener("abort", stop);
  const reader = new ByteReader(output);

  async function next(): Promise<{ type: string; name: string }> {
    const [type = "", ...words] = (await collect(reader.until("\0"), RECORD_BYTES_MAX)).toString().split(" ");
    const name = words.join(" ");
    if (type === "FAILED") throw new GuestError("failed_precondition", `cannot watch '${path}': ${name}`);
    return { type, name };
  }

  await next();
  return (async function* () {
    for (;;) {
      const { type, name } = await next();
      const described = names && type !== "REMOVE" && type !== "RENAME";
      const entry = described ? await entryOf(join(path, name), names).catch(() => undefined) : undefined;
      yield { name, type: `EVENT_TYPE_${type}`, entry };
    }
  })();
}
