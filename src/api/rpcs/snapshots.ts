import { z } from "zod";
import { SnapshotService } from "../../../gen/berth/v1/snapshot_pb.js";
import { checkSnapshots } from "../../control/check-snapshots.js";
import { checkpoint } from "../../control/lifecycle/checkpoint.js";
import { fork } from "../../control/lifecycle/copies.js";
import type { Lifecycle } from "../../control/lifecycle/operate.js";
import { FORKS_AT_ONCE_MAX } from "../../model/limits.js";
import { itsActor, writes } from "../access.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { distinct, dnsLabel, scopedRef } from "../validation/common.js";

export function snapshotEndpoints(context: Lifecycle & Uses<"queries" | "answers">): Endpoint[] {
  const { method } = SnapshotService;
  const named = z.object({ actor: scopedRef });
  return [
    unary(method.checkpointActor, writes(["editor"], itsActor), named, async ({ actor }, call) => ({
      actor: await checkpoint(context, actor, call),
    })),
    unary(
      method.forkActor,
      writes(["editor"], itsActor),
      named.extend({ names: distinct(dnsLabel, FORKS_AT_ONCE_MAX) }),
      async ({ actor, names }, call) => ({ actors: await fork(context, actor, names, call) }),
    ),
    unary(
      method.checkSnapshots,
      writes(["admin"], undefined),
      z.object({}),
      ({ removeUnknown }, { signal }) => checkSnapshots(context, removeUnknown, signal),
    ),
  ];
}
