import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { conditionOf } from "../../model/conditions.js";
import { metadataOf, pathOf, present } from "../../model/refs.js";
import { newPolicy } from "../egress/policies.js";
import type { Ledger } from "../ledger.js";
import { snapshotToShare, startFrom } from "../snapshots/sharing.js";
import { createActor } from "./actors.js";
import { resumeActor } from "./lifecycle.js";
import { announce, withStatus } from "./status.js";

/** Creates and places copies of an actor, on its durable snapshot. If one is refused, so are all. */
export function forkActor(ledger: Ledger, source: Actor, names: readonly string[]): Actor[] {
  const snapshot = snapshotToShare(source);
  const { desiredResources, egressPolicy } = present(source.status);
  const loss = conditionOf(source, "StateLost");
  return names.map((name) => {
    const spec = { ...source, metadata: { ...metadataOf(source), name }, sourceTag: undefined };
    const origin = {
      desiredResources,
      egressPolicy: egressPolicy && newPolicy(ledger, spec, egressPolicy.rules),
    };
    const fork = startFrom(ledger, createActor(ledger, spec, origin), snapshot);
    announce(ledger, "actor forked", fork, pathOf(metadataOf(source)));
    const conditions = [...present(fork.status).conditions, ...(loss ? [loss] : [])];
    return resumeActor(ledger, withStatus(fork, { conditions }));
  });
}
