import { localSnapshot } from "../../model/actor.js";
import { actorPath, auditWorkersExist } from "../audit.js";
import type { Resource } from "../resource.js";
import { LOCAL_SNAPSHOTS, PENDING_DELETIONS } from "./tables.js";

export const SNAPSHOT_RESOURCE: Resource = {
  tables: [LOCAL_SNAPSHOTS, PENDING_DELETIONS],
  audit(view, audit) {
    auditWorkersExist(view, audit, LOCAL_SNAPSHOTS);
    const tickOff = audit.expectActors(view.all(LOCAL_SNAPSHOTS), (held) => [
      `worker ${held.worker}`,
      `holds a snapshot that ${actorPath(held)} does not have`,
    ]);
    return (actor, flag) => {
      const local = localSnapshot(actor);
      if (local && !tickOff(view.get(LOCAL_SNAPSHOTS, { scope: local.locality, name: local.uuid })))
        flag(`worker ${local.locality} does not hold its local snapshot`);
    };
  },
};
