import { ActorState, type Snapshot } from "../../../gen/ateapi/actor_pb.js";
import type { View } from "../../ledger/memory.js";
import { durableSnapshot, localSnapshot, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { metadataOf, present, pathOf } from "../../model/refs.js";
import { actorPath, Audit, auditWorkersExist } from "../audit.js";
import { command } from "../ledger.js";
import type { Resource } from "../resource.js";
import { TAGS } from "../tags/tables.js";
import { assignmentKeyOf } from "../workers/assignments.js";
import { checkpointDue } from "./checkpoints.js";
import { CHECKPOINTS, LOCAL_SNAPSHOTS, PENDING_DELETIONS, SHARED, sharedKey } from "./tables.js";

export const SNAPSHOT_RESOURCE: Resource = {
  tables: [LOCAL_SNAPSHOTS, PENDING_DELETIONS, SHARED, CHECKPOINTS],
  due: (view, { nowMs }) =>
    view
      .all(CHECKPOINTS)
      .filter(({ dueMs }) => dueMs <= nowMs)
      .map((due) =>
        command("checkpoint is due", [], (ledger) => checkpointDue(ledger, CHECKPOINTS.keyOf(due))),
      ),
  audit(view, audit) {
    auditWorkersExist(view, audit, LOCAL_SNAPSHOTS);
    const tickOff = audit.expectActors(view.all(LOCAL_SNAPSHOTS), (held) => [
      `worker ${held.worker}`,
      `holds a snapshot that ${actorPath(held)} does not have`,
    ]);
    auditWorkersExist(view, audit, CHECKPOINTS);
    const countReference = auditReferences(view, audit);
    return (actor, flag) => {
      const [durable, run] = [durableSnapshot(actor), assignmentKeyOf(actor)];
      if (durable?.writerUid) countReference(durable, flag);
      const own =
        durable && view.get(SHARED, sharedKey({ writerUid: metadataOf(actor).uid, uuid: durable.uuid }));
      if (own?.outdated) flag("its snapshot would be removed with its last tag or fork");
      if (
        conditionOf(actor, "Checkpointing") &&
        stateOf(actor) === ActorState.RUNNING &&
        !(run && view.get(CHECKPOINTS, run)?.snapshot)
      )
        flag("is being checkpointed with no deadline");
      const local = localSnapshot(actor);
      if (local && !tickOff(view.get(LOCAL_SNAPSHOTS, { scope: local.locality, name: local.uuid })))
        flag(`worker ${local.locality} does not hold its local snapshot`);
    };
  },
};

/** Counts the tags' references, and returns a function that counts an actor's. The totals are compared at the end. */
function auditReferences(
  view: View,
  audit: Audit,
): (snapshot: Snapshot, flag: (message: string) => void) => void {
  const counts = new Map(view.all(SHARED).map((shared) => [shared, 0]));
  function count(snapshot: Snapshot, flag: (message: string) => void): void {
    const shared = view.get(SHARED, sharedKey(snapshot));
    if (shared) counts.set(shared, (counts.get(shared) ?? 0) + 1);
    else flag(`nothing keeps its snapshot ${snapshot.uuid} from being swept`);
  }
  for (const tag of view.all(TAGS))
    count(present(tag.status?.snapshot), (message) => audit.flag(`tag ${pathOf(metadataOf(tag))}`, message));
  audit.atEnd(() => {
    for (const [{ snapshot, references }, found] of counts)
      if (found !== references)
        audit.flag(`snapshot ${present(snapshot).uuid}`, `counts ${references} references, but has ${found}`);
  });
  return count;
}
