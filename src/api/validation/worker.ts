import { isIP } from "node:net";
import { z } from "zod";
import { taints } from "./capacity.js";
import {
  labels,
  list,
  notNegative,
  optionalDnsLabel,
  optionalSubdomain,
  optionalUid,
  requiredText,
  resources,
  sandboxClass,
  text,
  uniqueList,
  unscopedRef,
} from "./common.js";

const RESTORABLE_RUNTIMES_MAX = 32;
const ATTRIBUTES_MAX = 32;

const ip = z
  .string()
  .refine((address) => isIP(address) !== 0 && !address.includes("%"), "must be an IPv4 or IPv6 address");

export const workerSpec = z.object({
  metadata: unscopedRef,
  workerNamespace: optionalDnsLabel,
  workerPool: optionalSubdomain,
  workerPod: optionalSubdomain,
  workerPodUid: optionalUid,
  nodeName: optionalSubdomain,
  ips: list(ip, 2).refine(
    ([first = "", second = ""]) => isIP(first) === 0 || isIP(first) !== isIP(second),
    "must have at most one address of each family",
  ),
  labels,
  epoch: notNegative,
  taints,
});

export function registrationReport(
  allowedClasses: readonly string[],
): z.ZodType<{ worker: { name: string } }> {
  const runtime = sandboxRuntime(allowedClasses);
  return z.object({
    worker: unscopedRef,
    capacity: z.object({ actors: z.number().min(0, "must not be negative"), resources }),
    defaultRuntime: runtime,
    restorableRuntimes: list(runtime, RESTORABLE_RUNTIMES_MAX),
  });
}

export function sandboxRuntime(allowedClasses: readonly string[]): z.ZodType {
  const attribute = z.object({ key: requiredText(128), value: text(256) });
  return z.object({
    sandboxClass: sandboxClass(allowedClasses),
    version: z
      .object({ schemaVersion: text(64), attributes: uniqueList(attribute, ATTRIBUTES_MAX, "key") })
      .optional(),
  });
}
