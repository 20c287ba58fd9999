import { lstat, readdir, rename, rm } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { dirname, join } from "node:path";
import { GuestError, ifMissing, invalid } from "../errors.js";
import type { Fields } from "../fields.js";
import { type Route, serverStream, unary } from "../rpc.js";
import { absolutePath, type OwnerNames, ownerNames, requiredPath, userOf } from "../users.js";
import { entryOf, makeDirectories } from "./entries.js";
import { moveMetadata } from "./metadata.js";
import { watchDirectory } from "./watch.js";

/** A listing is one message, which both ends hold whole. */
const LISTED_MAX = 50_000;
/** What a polled watcher holds between polls. Past this, events wait in the kernel's queue. */
const POLLED_EVENTS_MAX = 4096;
const WATCHERS_MAX = 64;

interface Watcher {
  readonly stop: AbortController;
  readonly events: object[];
  failure?: GuestError;
  onPoll?: () => void;
}

/** The routes of `filesystem.Filesystem`. proto/filesystem/filesystem.proto describes them. */
export function filesystemRoutes(): Record<string, Route> {
  const watchers = new Map<string, Watcher>();
  let lastWatcherId = 0;

  function watcherOf(message: Fields): Watcher {
    const watcher = watchers.get(message.text("watcherId"));
    if (!watcher) throw new GuestError("not_found", "there is no such watcher");
    return watcher;
  }

  return {
    "POST /filesystem.Filesystem/Stat": unary(async (message, request) =>
      described(await pathOf(message, request)),
    ),
    "POST /filesystem.Filesystem/MakeDir": unary(async (message, request) => {
      const user = await userOf(request);
      const path = requiredPath(message.text("path"), user);
      const made = await makeDirectories(path, user).catch((error: unknown) => {
        throw GuestError.from(error).code === "already_exists"
          ? invalid(`'${path}' is not a directory`)
          : error;
      });
      if (!made) throw new GuestError("already_exists", `the directory '${path}' exists already`);
      return described(path);
    }),
    "POST /filesystem.Filesystem/Move": unary(async (message, request) => {
      const user = await userOf(request);
      const source = requiredPath(message.text("source"), user);
      const destination = requiredPath(message.text("destination"), user);
      // Fail now if the source is missing, or the directories that are made next would be left behind.
      await lstat(source);
      await makeDirectories(dirname(destination), user);
      await rename(source, destination);
      if (source !== destination) moveMetadata(destination);
      moveMetadata(source, destination);
      return described(destination);
    }),
    "POST /filesystem.Filesystem/ListDir": unary(async (message, request) => {
      const entries: object[] = [];
      await list(await pathOf(message, request), message.count("depth"), await ownerNames(), entries);
      return { entries };
    }),
    "POST /filesystem.Filesystem/Remove": unary(async (message, request) => {
      const path = requiredPath(message.text("path"), await userOf(request));
      await rm(path, { recursive: true, force: true });
      moveMetadata(path);
      return {};
    }),
    "POST /filesystem.Filesystem/WatchDir": serverStream({ keepalive: {} }, async (message, stream) => {
      const events = await watch(message, stream.request, stream.signal);
      await stream.send({ start: {} });
      for await (const filesystem of events) await stream.send({ filesystem });
    }),
    "POST /filesystem.Filesystem/CreateWatcher": unary(async (message, request) => {
      if (watchers.size >= WATCHERS_MAX)
        throw new GuestError("resource_exhausted", `a sandbox can have at most ${WATCHERS_MAX} watchers`);
      const watcher: Watcher = { stop: new AbortController(), events: [] };
      void gather(await watch(message, request, watcher.stop.signal), watcher);
      const watcherId = String(++lastWatcherId);
      watchers.set(watcherId, watcher);
      return { watcherId };
    }),
    "POST /filesystem.Filesystem/GetWatcherEvents": unary((message) => {
      const { events, failure, onPoll } = watcherOf(message);
      if (failure && events.length === 0) throw failure;
      onPoll?.();
      return { events: events.splice(0) };
    }),
    "POST /filesystem.Filesystem/RemoveWatcher": unary((message) => {
      watcherOf(message).stop.abort();
      watchers.delete(message.text("watcherId"));
      return {};
    }),
  };
}

async function pathOf(message: Fields, request: IncomingMessage): Promise<string> {
  return absolutePath(message.text("path"), await userOf(request));
}

async function described(path: string): Promise<object> {
  return { entry: await entryOf(path, await ownerNames()) };
}

/** Each directory comes before what it holds. A file that is removed meanwhile is left out. */
async function list(directory: string, depth: number, names: OwnerNames, entries: object[]): Promise<void> {
  const children = await readdir(directory, { withFileTypes: true });
  if (entries.length + children.length > LISTED_MAX)
    throw invalid(`the listing has over ${LISTED_MAX} entries: list less at a time, or run 'find'`);
  for (const child of children.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const path = join(directory, child.name);
    const entry = await entryOf(path, names).catch(ifMissing);
    if (!entry) continue;
    entries.push(entry);
    if (depth > 1 && child.isDirectory()) await list(path, depth - 1, names, entries).catch(ifMissing);
  }
}

async function watch(
  message: Fields,
  request: IncomingMessage,
  signal: AbortSignal,
): Promise<AsyncIterable<object>> {
  const options = { recursive: message.flag("recursive"), includeEntry: message.flag("includeEntry") };
  return watchDirectory(await pathOf(message, request), options, signal);
}

async function gather(events: AsyncIterable<object>, watcher: Watcher): Promise<void> {
  try {
    for await (const event of events)
      if (watcher.events.push(event) >= POLLED_EVENTS_MAX)
        await new Promise<void>((resolve) => (watcher.onPoll = resolve));
  } catch (error) {
    watcher.failure = GuestError.from(error);
  }
}
