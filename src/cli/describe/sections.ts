import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import { type Condition, ConditionStatus } from "../../../gen/ateapi/common_pb.js";
import type { Resource } from "../kinds/kind.js";
import { ageText, enumText, orNone } from "../output/cells.js";
import { align } from "../output/table.js";

// The parts that the descriptions of all kinds share.

export function conditionsSection(conditions: readonly Condition[] = []): string[] {
  return section(
    "Conditions",
    ["TYPE", "STATUS", "REASON", "AGE", "MESSAGE"],
    conditions.map(({ type, status, reason, time, message }) =>
      [type, enumText(ConditionStatus, status), reason, ageText(time), message].map(orNone),
    ),
  );
}

export function metadataFields({ metadata }: Resource): Record<string, string | undefined> {
  return {
    UID: metadata?.uid,
    Version: metadata?.version.toString(),
    Created: timeAndAge(metadata?.createTime),
    Updated: timeAndAge(metadata?.updateTime),
  };
}

export function timeAndAge(time: Timestamp | undefined): string | undefined {
  return time && `${timestampDate(time).toISOString()} (${ageText(time)} ago)`;
}

export function fieldLines(values: Record<string, string | undefined>): string[] {
  return align(Object.entries(values).map(([label, value]) => [`${label}:`, orNone(value)]));
}

export function section(title: string, header: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  return ["", `${title}:`, ...align([header, ...rows]).map((line) => `  ${line}`)];
}
