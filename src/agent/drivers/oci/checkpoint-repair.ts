// Works around two bugs in the checkpoints of runsc 20240729, which is the one that Debian ships. Delete this file and
// state-file.ts once Berth asks for a runsc that has neither.
//
// A restore can bring back a descriptor that a program had stopped watching with epoll:
//
// 1. Two watches stop being ready in the same wait. The first keeps a pointer to the second.
// 2. The program removes the second. The checkpoint follows the pointer, and saves it all the same.
// 3. The restore marks every saved watch as ready. The removed one then reports a hang-up for ever.
//
// Node then takes a whole core, and closes each new connection that gets the same descriptor.
//
// The other bug is that an empty string, such as an empty extended attribute, is saved as a chunk of no bytes. The
// restore fails when it meets that chunk.

import { readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { present } from "../../../model/refs.js";
import { StateFile, type Value } from "./state-file.js";

const WATCH = "pkg/sentry/vfs.epollInterest";
const WATCH_KEY = "pkg/sentry/vfs.epollInterestKey";
/** The file is read whole. It holds no pages of memory, and is usually a few megabytes. */
const FILE_BYTES_MAX = 256 * 1024 * 1024;
/** Reading holds up the agent's other work, so it pauses after the object that passes this many bytes. */
const BYTES_PER_TURN = 512 * 1024;

/** If it rejects, the checkpoint is as runsc wrote it. */
export async function repairCheckpoint(directory: string): Promise<void> {
  const path = join(directory, "checkpoint.img");
  const { size, mode } = await stat(path);
  if (size > FILE_BYTES_MAX) return;
  const file = new StateFile(await readFile(path));
  // A watch with no mask waits for no event.
  for (const mask of await masksOfRemovedWatches(file)) file.clear(mask);
  const repaired = file.edited();
  if (!repaired) return;
  const draft = `${path}.new`;
  try {
    await writeFile(draft, repaired, { mode });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

/** Reads the whole file. A watch has been removed if no epoll's map of watches has it. */
async function masksOfRemovedWatches(file: StateFile): Promise<Value[]> {
  const masks = new Map<number, Value>();
  const listed = new Set<number | undefined>();
  // The first graph only describes the cpu.
  Array.from(file.nextGraph());
  let pausedAt = 0;
  for (const [id, { type, parts = [] }] of file.nextGraph()) {
    if (type?.name === WATCH) masks.set(id, present(parts[type.fields.indexOf("mask")]));
    const isMapOfWatches = !type && parts[0]?.type?.name === WATCH_KEY;
    if (isMapOfWatches) for (const { target } of parts) listed.add(target);
    if (file.bytesRead - pausedAt < BYTES_PER_TURN) continue;
    pausedAt = file.bytesRead;
    await setImmediate();
  }
  return [...masks].filter(([id]) => !listed.has(id)).map(([, mask]) => mask);
}
