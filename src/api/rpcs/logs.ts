import { z } from "zod";
import { LogService } from "../../../gen/berth/v1/log_pb.js";
import { readLogs } from "../../control/lifecycle/logs.js";
import { OUTPUT_BYTES_MAX } from "../../model/limits.js";
import { itsActor, reads } from "../access.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { within } from "../validation/capacity.js";
import { scopedRef } from "../validation/common.js";

export function logEndpoints(context: Uses<"writer" | "answers">): Endpoint[] {
  return [
    unary(
      LogService.method.getActorLogs,
      reads(["viewer"], itsActor),
      z.object({ actor: scopedRef, maxBytes: within(0, OUTPUT_BYTES_MAX) }),
      ({ actor, maxBytes }, { signal }) => readLogs(context, actor, maxBytes || OUTPUT_BYTES_MAX, signal),
    ),
  ];
}
