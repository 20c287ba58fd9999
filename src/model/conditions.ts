import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { type Condition, ConditionStatus } from "../../gen/ateapi/common_pb.js";

export type ConditionType =
  | "Ready"
  | "OperationFailed"
  | "Resizing"
  | "StateLost"
  | "Checkpointing"
  | "CheckpointFailed"
  | "Filled"
  | "Connected"
  | "Benched"
  | "LowOnDisk"
  | "Drifted"
  | "Retired"
  | "Degraded";

/** Why something is so: a stable word, and a sentence. */
export interface Cause {
  readonly reason: string;
  readonly message: string;
}

export interface Observation extends Cause {
  readonly type: ConditionType;
  readonly status: ConditionStatus;
}

export function trueBecause(type: ConditionType, { reason, message }: Cause): Observation {
  return { type, status: ConditionStatus.TRUE, reason, message };
}

export function falseBecause(type: ConditionType, { reason, message }: Cause): Observation {
  return { type, status: ConditionStatus.FALSE, reason, message };
}

export function conditionOf(
  resource: { status?: { conditions: Condition[] } },
  type: ConditionType,
): Condition | undefined {
  return resource.status?.conditions.find((condition) => condition.type === type);
}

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

export function without(conditions: readonly Condition[], ...types: ConditionType[]): Condition[] {
  return conditions.filter(({ type }) => !(types as string[]).includes(type));
}
