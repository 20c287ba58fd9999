import { z } from "zod";
import { POOL_SIZE_MAX, TAINTS_MAX } from "../../model/limits.js";
import { isLabelKey, isLabelValue } from "../../model/names.js";
import { list, scopedRef, uniqueList } from "./common.js";

const KEY_RULE = "must be a label's key, such as gpu or example.com/gpu";
const labelValue = z
  .string()
  .refine(isLabelValue, "must be at most 63 letters and digits, with - _ . between them");

export const taintKey = z.string().refine(isLabelKey, KEY_RULE);
export const taints = uniqueList(z.object({ key: taintKey, value: labelValue }), TAINTS_MAX, "key");

const toleration = z
  .object({
    key: z.string().refine((key) => key === "" || isLabelKey(key), KEY_RULE),
    operator: z.string().regex(/^(Equal|Exists)?$/, "must be Equal or Exists"),
    value: labelValue,
    effect: z
      .string()
      .regex(/^(NoSchedule)?$/, "must be NoSchedule or empty: Berth's taints have no other effect"),
  })
  .refine(({ key, operator }) => key !== "" || operator === "Exists", {
    path: ["key"],
    error: "is required, unless the operator is Exists",
  })
  .refine(({ value, operator }) => value === "" || operator !== "Exists", {
    path: ["value"],
    error: "must be empty with the operator Exists",
  });

export const tolerations = list(toleration, TAINTS_MAX);

export function within(least: number, most: number): z.ZodNumber {
  return z.number().refine((value) => value >= least && value <= most, `must be from ${least} to ${most}`);
}

/**
 * A new pool of no actors is most likely a size that was left out. One can be scaled down to none, though, and its
 * copy, which has a uid, can be created again.
 */
export const poolSpec = z
  .object({ metadata: scopedRef.extend({ uid: z.string() }), actorTemplate: scopedRef, size: z.number() })
  .refine(({ metadata, size }) => size >= (metadata.uid ? 0 : 1) && size <= POOL_SIZE_MAX, {
    path: ["size"],
    error: `must be from 1 to ${POOL_SIZE_MAX}`,
  });
