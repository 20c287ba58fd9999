import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Condition } from "../../gen/ateapi/common_pb.js";

export type Observation = Pick<Condition, "type" | "status" | "reason" | "message">;

/** Sets the condition of one type. Its time moves only when its status or reason does. */
export function withCondition(
  conditions: readonly Condition[],
  seen: Observation,
  now: Timestamp,
): Condition[] {
  const before = conditions.find(({ type }) => type === seen.type);
  const time = before?.status === seen.status && before.reason === seen.reason ? before.time : now;
  const condition: Condition = { $typeName: "ateapi.Condition", ...seen, time };
  return before ? conditions.map((each) => (each === before ? condition : each)) : [...conditions, condition];
}
