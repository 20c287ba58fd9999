import { usedSize } from "../../domain/quotas/limits.js";
import { ACTOR_COUNTS, QUOTAS } from "../../domain/quotas/tables.js";
import type { View } from "../../ledger/memory.js";
import { parseQuantity, toUnits } from "../../model/quantity.js";
import { unscoped } from "../../model/refs.js";
import { compareText } from "../../model/text.js";

/** No atespace can have this name. */
const OTHERS = "_other";

export interface AtespaceReading {
  readonly atespace: string;
  readonly resource: string;
  readonly state: "used" | "quota";
  readonly value: number;
}

/** For the `most` atespaces with the most running actors, and the rest as one. */
export function readAtespaces(view: View, most: number): AtespaceReading[] {
  if (most === 0) return [];
  const actors = view.index(ACTOR_COUNTS);
  const all = [...new Set([...actors.atespaces(), ...view.names(QUOTAS, "")])]
    .map((atespace) => ({ atespace, used: usedSize(view, atespace) }))
    .sort((a, b) => b.used.slots - a.used.slots || compareText(a.atespace, b.atespace));
  return all.flatMap(({ atespace, used }, rank) => {
    const quota = rank < most ? view.get(QUOTAS, unscoped(atespace)) : undefined;
    const limit = (name: string): number | undefined => {
      const given = quota?.resources?.limits.find((each) => each.name === name);
      return given && toUnits(parseQuantity(given.quantity) ?? 0n);
    };
    const amounts = {
      running: { used: used.slots, quota: quota?.running },
      actors: { used: actors.of(atespace).slots, quota: quota?.actors },
      cpu: { used: toUnits(used.cpu), quota: limit("cpu") },
      memory: { used: toUnits(used.memory), quota: limit("memory") },
    };
    return Object.entries(amounts).flatMap(([resource, values]) =>
      (["used", "quota"] as const).flatMap((state) => {
        const value = values[state];
        return value === undefined
          ? []
          : { atespace: rank < most ? atespace : OTHERS, resource, state, value };
      }),
    );
  });
}
