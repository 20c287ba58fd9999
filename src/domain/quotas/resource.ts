import type { Quota } from "../../../gen/berth/v1/quota_pb.js";
import type { ResourceName } from "../../model/quantity.js";
import { metadataOf, present, unscoped } from "../../model/refs.js";
import { actorSize, lacks, larger, type Size } from "../../model/size.js";
import { ATESPACES } from "../atespaces/tables.js";
import type { Resource } from "../resource.js";
import { USAGE } from "../templates/tables.js";
import { BOOKED } from "../usage/tables.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { ACTOR_COUNTS, HELD_FOR_EVACUEES, QUOTAS } from "./tables.js";

export const QUOTA_RESOURCE: Resource = {
  tables: [QUOTAS],
  indexes: [ACTOR_COUNTS, HELD_FOR_EVACUEES],
  audit(view, audit) {
    const [booked, actors] = [BOOKED.create(), ACTOR_COUNTS.create()];
    for (const assignment of view.each(ASSIGNMENTS)) booked.replace(undefined, assignment);
    for (const usage of view.each(USAGE)) actors.replace(undefined, usage);
    for (const quota of view.all(QUOTAS)) {
      const { name } = metadataOf(quota);
      if (!view.get(ATESPACES, unscoped(name))) audit.flag(`quota ${name}`, "its atespace does not exist");
      for (const limit of limitsPassed(quota, booked.of(name), actors.of(name).slots))
        audit.flag(`atespace ${name}`, `has been taken past the limit ${limit} of its quota`);
    }
    return undefined;
  },
};

/** An atespace that was over a limit when that was set may stay over it, but by no more. */
function limitsPassed(
  { running, actors, resources, status }: Quota,
  booked: Size,
  actorCount: number,
): string[] {
  const then = present(status?.usedWhenSet);
  const most = larger(actorSize(resources, running ?? Infinity), actorSize(then.resources, then.running));
  return [
    ...(booked.slots > most.slots ? ["running"] : []),
    ...(actorCount > Math.max(actors ?? Infinity, then.actors) ? ["actors"] : []),
    ...(resources?.limits ?? [])
      .map(({ name }) => name as ResourceName)
      .filter((name) => lacks(most, booked, name)),
  ];
}
