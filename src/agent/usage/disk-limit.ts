import { z } from "zod";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { parseQuantity, toUnits } from "../../model/quantity.js";
import { delay } from "../delay.js";
import { SandboxFailure } from "../driver.js";
import { diskSpaceAt } from "./disk-bytes.js";
import type { DiskCount, DiskMeter } from "./disk-meter.js";

const MIB = 2 ** 20;
/** What a run that starts over its limit may add: enough for a shell's history and a log, while files are deleted. */
const CLEAN_UP_BYTES = 16 * MIB;
const FREE_SPACE_POLL_MS = 250;
/** The pause between two counts, in multiples of the time that the first took, and in milliseconds. */
const SHORTEST_PAUSE = { factor: 3, msMax: 5000 };
const LONGEST_PAUSE = { factor: 100, msMin: 10_000 };

export const diskAllowanceSchema = z.object({
  /** As the template has it. */
  limit: z.string(),
  limitBytes: z.number(),
  /** More than the limit for a run that started over it. It holds until the files are within the limit. */
  allowedBytes: z.number(),
});

export type DiskAllowance = z.infer<typeof diskAllowanceSchema>;

/**
 * What a run may take, given the files that it starts with. An actor that was stopped for its files is recovered
 * with all of them, and must then run, or nobody could delete any.
 */
export async function diskAllowance(
  limit: ActorTemplate["diskLimit"],
  meter: DiskMeter,
): Promise<DiskAllowance> {
  const limitBytes = toUnits(parseQuantity(limit) ?? 0n);
  const { bytes } = await meter.count();
  return { limit, limitBytes, allowedBytes: bytes > limitBytes ? bytes + CLEAN_UP_BYTES : limitBytes };
}

/** Calls `fail` if the files outgrow their allowance before the meter is closed. They lie on the disk of `directory`. */
export async function enforceDiskLimit(
  allowance: DiskAllowance,
  meter: DiskMeter,
  directory: string,
  fail: (failure: SandboxFailure) => void,
): Promise<void> {
  let { allowedBytes } = allowance;
  while (!meter.closed.aborted) {
    try {
      // Read before the count, which may miss what is written while it runs.
      const { freeBytes } = await diskSpaceAt(directory);
      const count = await meter.count();
      if (count.bytes > allowedBytes) {
        fail(exceeded(count.bytes, allowance));
        return;
      }
      if (count.bytes <= allowance.limitBytes) allowedBytes = allowance.limitBytes;
      await untilCountIsDue(
        count,
        { freeBytes, roomBytes: allowedBytes - count.bytes },
        directory,
        meter.closed,
      );
    } catch {
      // A count fails if the host is short of processes or memory, which is no reason to end the actor.
      await delay(SHORTEST_PAUSE.msMax, meter.closed);
    }
  }
}

/**
 * A count visits every file, but the disk's free space costs one system call. So count again only once the whole
 * disk has filled by as much as this sandbox has room for, and now and then, since others' deletions hide writes.
 */
async function untilCountIsDue(
  { tookMs, endedMs }: DiskCount,
  { freeBytes, roomBytes }: { freeBytes: number; roomBytes: number },
  directory: string,
  signal: AbortSignal,
): Promise<void> {
  const earliestMs = endedMs + Math.min(SHORTEST_PAUSE.factor * tookMs, SHORTEST_PAUSE.msMax);
  const latestMs = endedMs + Math.max(LONGEST_PAUSE.factor * tookMs, LONGEST_PAUSE.msMin);
  while (!signal.aborted && performance.now() < (roomBytes < 0 ? earliestMs : latestMs)) {
    await delay(FREE_SPACE_POLL_MS, signal);
    const now = await diskSpaceAt(directory);
    roomBytes -= Math.max(0, freeBytes - now.freeBytes);
    freeBytes = now.freeBytes;
  }
}

function exceeded(bytes: number, { limit }: DiskAllowance): SandboxFailure {
  return new SandboxFailure(
    "DiskLimitExceeded",
    `its files take ${Math.ceil(bytes / MIB)}Mi, and its template's disk limit is ${limit}; after 'berth recover' it ` +
      `runs again with all of them, and may add ${CLEAN_UP_BYTES / MIB}Mi until you have deleted enough`,
  );
}
