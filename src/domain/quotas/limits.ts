import type { Toleration } from "../../../gen/ateapi/template_pb.js";
import type { View } from "../../ledger/memory.js";
import { formatQuantity, type ResourceName } from "../../model/quantity.js";
import { unscoped } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { actorSize, amountIn, lacks, minus, plus, type Size } from "../../model/size.js";
import { describeTaint, isAmong } from "../../model/taints.js";
import { BOOKED } from "../usage/tables.js";
import { ACTOR_COUNTS, HELD_FOR_EVACUEES, QUOTAS } from "./tables.js";

/** More of a quota: the growth of what is booked, and the tolerations that the actor is placed with. */
export interface Request {
  readonly size: Size;
  readonly tolerations: readonly Toleration[];
  /** What the atespace would give up first. */
  readonly freed?: Size;
}

/** Makes the refusal. The queue tests many waiters, and needs no words for those. */
type Breach = () => Refusal;

export function hasQuota(view: View, atespace: string): boolean {
  return view.get(QUOTAS, unscoped(atespace)) !== undefined;
}

/** The slots and resources that count against an atespace's quota. */
export function usedSize(view: View, atespace: string): Size {
  return plus(view.index(BOOKED).of(atespace), view.index(HELD_FOR_EVACUEES).of(atespace));
}

/** Asking for none of something is allowed even to an atespace that is over its limit in it. */
export function breachOfQuota(
  view: View,
  atespace: string,
  { size, tolerations, freed }: Request,
): Breach | undefined {
  const quota = view.get(QUOTAS, unscoped(atespace));
  if (!quota) return undefined;
  const { running = Infinity, resources, allowed } = quota;
  const forbidden = allowed && tolerations.find((each) => !isAmong(allowed.tolerations, each));
  if (forbidden) return () => mayNotTolerate(atespace, forbidden);

  const used = freed ? minus(usedSize(view, atespace), freed) : usedSize(view, atespace);
  if (size.slots > 0 && used.slots + size.slots > running)
    return () => exceeded(atespace, "running", [used.slots, size.slots, running].map(String));
  const limit = actorSize(resources);
  const left = minus(limit, used);
  const name = resources?.limits
    .map((each) => each.name as ResourceName)
    .find((each) => lacks(left, size, each));
  return (
    name &&
    (() =>
      exceeded(
        atespace,
        name,
        [used, size, limit].map((each) => formatQuantity(name, amountIn(each, name))),
      ))
  );
}

export function requireQuota(view: View, atespace: string, request: Request): void {
  const breach = breachOfQuota(view, atespace, request);
  if (breach) throw breach();
}

/** Why an atespace may not have one more actor. */
export function tooManyActors(view: View, atespace: string): Refusal | undefined {
  const limit = view.get(QUOTAS, unscoped(atespace))?.actors ?? Infinity;
  const actors = view.index(ACTOR_COUNTS).of(atespace).slots;
  return actors < limit ? undefined : exceeded(atespace, "actors", [actors, 1, limit].map(String));
}

function exceeded(
  atespace: string,
  resource: string,
  [used = "", requested = "", limit = ""]: string[],
): Refusal {
  const [noun, remedy] = [
    resource === "running" ? "running actors" : resource,
    resource === "actors" ? "delete" : "suspend",
  ];
  return new Refusal(
    "QUOTA_EXCEEDED",
    `atespace ${atespace} uses ${used} of its quota of ${limit} ${noun}, and this needs ${requested} more; ${remedy} an actor, or ask an admin to raise the quota`,
    { metadata: { atespace, resource, used, requested, limit } },
  );
}

function mayNotTolerate(atespace: string, toleration: Toleration): Refusal {
  const taint = toleration.key ? `the taint ${describeTaint(toleration)}` : "every taint";
  return new Refusal(
    "QUOTA_EXCEEDED",
    `the template tolerates ${taint}, which the quota of atespace ${atespace} does not allow; use another template, or ask an admin to allow it`,
    { metadata: { atespace, resource: "tolerations" } },
  );
}
