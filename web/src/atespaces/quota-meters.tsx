import type { VNode } from "preact";
import type { Quota } from "../../../gen/berth/v1/quota_pb.js";
import type { ResourceName } from "../../../src/model/quantity.js";
import { actorSize } from "../../../src/model/size.js";
import { resourceText } from "../format.js";
import { meter, resourceMeter } from "../parts/meters.js";

/** A gauge for each thing that a quota limits, by its label. */
export function quotaMeters({
  running,
  actors,
  resources,
  status,
}: Quota): Record<string, VNode | undefined> {
  const [used, limits] = [actorSize(status?.used?.resources), actorSize(resources)];
  const names = resources?.limits.map(({ name }) => name as ResourceName) ?? [];
  return {
    Running: running === undefined ? undefined : meter("Running", status?.used?.running ?? 0, running),
    Actors: actors === undefined ? undefined : meter("Actors", status?.used?.actors ?? 0, actors),
    ...Object.fromEntries(names.map((name) => [resourceText(name), resourceMeter(name, used, limits)])),
  };
}
