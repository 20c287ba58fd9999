import { timestampDate, type Timestamp } from "@bufbuild/protobuf/wkt";
import type { Resources } from "../../../gen/ateapi/common_pb.js";
import type { Labels } from "../../model/labels.js";
import { formatQuantity, type ResourceName } from "../../model/quantity.js";
import { actorSize, amountIn, toResources } from "../../model/size.js";

const SECONDS_PER_UNIT = { d: 86_400, h: 3600, m: 60 };

/** A dash for nothing, so that `awk` still finds the columns after it. */
export function orNone(text: string | undefined): string {
  return text || "-";
}

/** A value that only a newer server knows is shown as its number. */
export function enumText(names: Readonly<Record<number, string>>, value: number | undefined): string {
  return value ? (names[value] ?? String(value)) : orNone("");
}

export function labelsText(labels: Labels = {}): string {
  const pairs = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return orNone(pairs.sort().join(","));
}

export function quantityText(resources: Resources | undefined, resource: ResourceName): string {
  const amount = amountIn(actorSize(resources), resource);
  return amount > 0n ? formatQuantity(resource, amount) : orNone("");
}

/** `cpu=2,memory=1Gi`. */
export function sizeText(resources: Resources | undefined): string {
  const limits = toResources(actorSize(resources))?.limits ?? [];
  return orNone(limits.map(({ name, quantity }) => `${name}=${quantity}`).join(","));
}

/** The time since then, in the largest unit of which two have passed. */
export function ageText(time: Timestamp | undefined): string {
  if (!time) return orNone("");
  const seconds = Math.max(0, Math.floor(Date.now() / 1000) - Number(time.seconds));
  const [unit, size] = Object.entries(SECONDS_PER_UNIT).find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

/** `1 worker`, `2 workers`. */
export function countText(count: number | bigint, singular: string, plural = `${singular}s`): string {
  return `${count} ${Number(count) === 1 ? singular : plural}`;
}

/** In UTC, to the second. */
export function timeText(time: Timestamp | undefined): string {
  return time ? timestampDate(time).toISOString().replace(/\.\d+/, "") : orNone("");
}
