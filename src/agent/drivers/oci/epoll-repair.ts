// runsc 20240729 can bring back, at a restore, a descriptor that a program had stopped watching with epoll:
//
// 1. Two watches stop being ready in the same wait. The first keeps a pointer to the second.
// 2. The program removes the second. The checkpoint follows the pointer, and saves it all the same.
// 3. The restore marks every saved watch as ready. The removed one then reports a hang-up for ever.
//
// Node then takes a whole core, and closes each new connection that gets the same descriptor.

import { readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { present } from "../../../model/refs.js";
import { StateFile, type Value } from "./state-file.js";

const WATCH = "pkg/sentry/vfs.epollInterest";
const WATCH_KEY = "pkg/sentry/vfs.epollInterestKey";
/** The file is read whole. It holds no pages of memory, and is usually a few megabytes. */
const FILE_BYTES_MAX = 256 * 1024 * 1024;
/** A few milliseconds of reading. */
const OBJECTS_PER_TURN = 2000;

/** Makes each removed watch in a checkpoint wait for no event. */
export async function silenceRemovedWatches(checkpoint: string): Promise<void> {
  const path = join(checkpoint, "checkpoint.img");
  if ((await stat(path)).size > FILE_BYTES_MAX) return;
  const bytes = await readFile(path);
  const file = new StateFile(bytes);
  const masks = await masksOfRemovedWatches(file);
  if (masks.length === 0) return;
  for (const mask of masks) file.clear(mask);
  // In place, so that a write which fails halfway leaves a whole checkpoint.
  await writeFile(path, bytes, { flag: "r+" });
}

/** A watch has been removed if no epoll's map of watches has it. */
async function masksOfRemovedWatches(file: StateFile): Promise<Value[]> {
  const masks = new Map<number, Value>();
  const listed = new Set<number | undefined>();
  // The first graph only describes the cpu.
  Array.from(file.nextGraph());
  for (const [id, { type, parts = [] }] of file.nextGraph()) {
    if (type?.name === WATCH) masks.set(id, present(parts[type.fields.indexOf("mask")]));
    if (!type && parts[0]?.type?.name === WATCH_KEY) for (const { target } of parts) listed.add(target);
    if (id % OBJECTS_PER_TURN === 0) await setImmediate();
  }
  return [...masks].filter(([id]) => !listed.has(id)).map(([, mask]) => mask);
}
