// The room that actors lack, and that more workers would give them.
import { conditionOf } from "../../model/conditions.js";
import { keyOf, metadataOf, pathOf, present, unscoped } from "../../model/refs.js";
import { toUnits } from "../../model/quantity.js";
import { templateClass } from "../../model/sandbox-class.js";
import { actorSize, NOTHING, plus, type Size } from "../../model/size.js";
import type { View } from "../../ledger/memory.js";
import type { Demand } from "../../scheduler/demand.js";
import { breachOfQuota, hasQuota } from "../quotas/limits.js";
import { ACTOR_COUNTS, QUOTAS } from "../quotas/tables.js";
import { TEMPLATES } from "../templates/tables.js";
import { MEMBERS, POOLS } from "../warm-pools/tables.js";
import { QUEUE } from "./tables.js";

/** Actors of one atespace that ask for the same. */
export interface Shortage {
  readonly atespace: string;
  readonly demand: Pick<Demand, "sandboxClass" | "size" | "tolerations" | "holder">;
  readonly actors: number;
}

export interface ClassDemand {
  readonly sandboxClass: string;
  slots: number;
  cpuCores: number;
  memoryBytes: number;
}

export function queuedShortages(view: View): Shortage[] {
  return view
    .index(QUEUE)
    .lanes()
    .map(({ atespace, demand, waiters }) => ({ atespace, demand, actors: waiters.length }));
}

export function warmPoolShortages(view: View): Shortage[] {
  return view.all(POOLS).flatMap((pool) => {
    const reason = conditionOf(pool, "Filled")?.reason;
    if (reason !== "FleetFull" && reason !== "NoMatchingWorker") return [];
    const { atespace } = metadataOf(pool);
    const template = present(view.get(TEMPLATES, keyOf(present(pool.actorTemplate))));
    const { resources, tolerations } = template;
    const demand = {
      sandboxClass: templateClass(template),
      size: actorSize(resources),
      tolerations,
      holder: "",
    };
    const missing = pool.size - view.count(MEMBERS, pathOf(metadataOf(pool)));
    const allowed =
      (view.get(QUOTAS, unscoped(atespace))?.actors ?? Infinity) -
      view.index(ACTOR_COUNTS).of(atespace).slots;
    return { atespace, demand, actors: Math.max(0, Math.min(missing, allowed)) };
  });
}

/** Leaves out the actors that a new worker would not help: those paused on another, and those past their quota. */
export function sumByClass(view: View, shortages: Iterable<Shortage>): ClassDemand[] {
  const sums = new Map<string, ClassDemand>();
  const counted = new Map<string, Size>();

  function withinQuota({ atespace, demand: { size, tolerations }, actors }: Shortage): number {
    if (!hasQuota(view, atespace)) return actors;
    for (let taken = 0; taken < actors; taken++) {
      const total = plus(counted.get(atespace) ?? NOTHING, size);
      if (breachOfQuota(view, atespace, { size: total, tolerations })) return taken;
      counted.set(atespace, total);
    }
    return actors;
  }

  for (const shortage of shortages) {
    const { sandboxClass, size, holder } = shortage.demand;
    const actors = holder ? 0 : withinQuota(shortage);
    if (actors === 0) continue;
    const sum = sums.get(sandboxClass) ?? { sandboxClass, slots: 0, cpuCores: 0, memoryBytes: 0 };
    sum.slots += actors;
    sum.cpuCores += actors * toUnits(size.cpu);
    sum.memoryBytes += actors * toUnits(size.memory);
    sums.set(sandboxClass, sum);
  }
  return [...sums.values()];
}
