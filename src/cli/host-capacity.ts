import { availableParallelism, totalmem } from "node:os";
import { resourcesOf, type SizeFlags } from "./flags.js";

/** Actors mostly wait, so several share a core. */
export const SLOTS_PER_CPU = 8;

/** The capacity that an agent offers: what the flags say, and otherwise what the host has. */
export function capacityOf(flags: SizeFlags & { readonly actors?: number }): {
  actors: number;
  resources: ReturnType<typeof resourcesOf>;
} {
  const cpus = availableParallelism();
  const bytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const {
    actors = cpus * SLOTS_PER_CPU,
    cpu = String(cpus),
    memory = `${Math.floor(bytes / 2 ** 20)}Mi`,
  } = flags;
  return { actors, resources: resourcesOf({ cpu, memory }) };
}
