import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import { phaseOf, stateOf } from "../../model/actor.js";
import { actorPath, auditWorkersExist } from "../audit.js";
import { objectKey } from "../objects.js";
import type { Resource } from "../resource.js";
import { CRASH_OUTPUTS, CRASHES, ENDED_RUNS } from "./tables.js";

export const CRASH_RESOURCE: Resource = {
  tables: [CRASHES, CRASH_OUTPUTS, ENDED_RUNS],
  audit(view, audit) {
    auditWorkersExist(view, audit, ENDED_RUNS);
    const tickOffCrash = audit.expectActors(view.all(CRASHES), (crash) => [
      `actor ${actorPath(crash)}`,
      "is counted as CRASHED, but is not",
    ]);
    const tickOffRun = audit.expectActors(
      view.all(ENDED_RUNS).filter(({ salvage }) => salvage),
      (run) => [`worker ${run.worker}`, `is to salvage ${actorPath(run)}, which does not wait for that`],
    );
    return (actor, flag) => {
      if (stateOf(actor) === ActorState.CRASHED && !tickOffCrash(view.get(CRASHES, objectKey(actor))))
        flag("is CRASHED, but is not counted so");
      const { worker = "", sandboxId = "" } = actor.status?.crash ?? {};
      if (
        phaseOf(actor) === "salvaging" &&
        !tickOffRun(view.get(ENDED_RUNS, { scope: worker, name: sandboxId }))
      )
        flag(`waits for a salvage that worker ${worker} has not been asked for`);
    };
  },
};
