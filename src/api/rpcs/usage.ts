import z from "zod";
import { UsageService } from "../../../gen/berth/v1/usage_pb.js";
import { measureActors } from "../../control/measure.js";
import { readUsage } from "../../control/usage.js";
import { METERS } from "../../domain/usage/tables.js";
import { ACTORS_MEASURED_AT_ONCE_MAX } from "../../model/limits.js";
import { unscoped } from "../../model/refs.js";
import { itsAtespace, reads } from "../access.js";
import { hasRole } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { listOptions, rangeOf, tokenAfter } from "../paging.js";
import { distinct, dnsLabel, optionalDnsLabel } from "../validation/common.js";

export function usageEndpoints(context: Uses<"writer" | "queries" | "answers">): Endpoint[] {
  const { method } = UsageService;
  const past = z.object({
    seconds: z
      .bigint()
      .refine((seconds) => seconds >= 0n && seconds <= Date.now() / 1000, "must be from 1970 until now"),
  });
  return [
    unary(
      method.getUsage,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: optionalDnsLabel, since: past.optional(), options: listOptions }),
      async ({ atespace, since, options }, { caller }) => {
        const { after, rowsMax } = rangeOf(METERS, atespace, options);
        const { usage, last } = await readUsage(
          context,
          (each) => (atespace ? each === atespace : hasRole(caller, "viewer", each)),
          { sinceSecond: Number(since?.seconds ?? 0), after: after?.name ?? "", rowsMax },
        );
        return {
          usage,
          nextPageToken: tokenAfter(METERS, atespace, last === undefined ? undefined : unscoped(last)),
        };
      },
    ),
    unary(
      method.measureActors,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: dnsLabel, names: distinct(dnsLabel, ACTORS_MEASURED_AT_ONCE_MAX) }),
      async ({ atespace, names }, { signal }) => ({
        actors: await measureActors(
          context,
          names.map((name) => ({ atespace, name })),
          signal,
        ),
      }),
    ),
  ];
}
