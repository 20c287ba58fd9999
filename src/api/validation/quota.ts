import z from "zod";
import { parseQuantity } from "../../model/quantity.js";
import { tolerations } from "./capacity.js";
import { unscopedRef, resourcesOf } from "./common.js";

const count = z.number().min(0, "must not be negative").optional();
const amount = z
  .string()
  .refine((text) => parseQuantity(text) !== undefined, "must be 0, or a quantity such as 500m, 1.5 or 2Gi");

export const quotaSpec = z.object({
  metadata: unscopedRef,
  running: count,
  actors: count,
  resources: resourcesOf(amount, true),
  allowed: z.object({ tolerations }).optional(),
});
