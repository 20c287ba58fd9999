import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { RecoveryService, RecoverySource } from "../../../gen/berth/v1/recovery_pb.js";
import { SnapshotService } from "../../../gen/berth/v1/snapshot_pb.js";
import { durableSnapshot, hostOf, isWaiting, localSnapshot, stateOf } from "../../../src/model/actor.js";
import { conditionOf } from "../../../src/model/conditions.js";
import { metadataOf, pathOf, present, type Ref, refTo } from "../../../src/model/refs.js";
import type { Action } from "../actions/actions.js";
import { Confirm, warning } from "../actions/dialog.js";
import { control, recovery, snapshots } from "../data/api.js";
import { link } from "../parts/values.js";

const RECOVERED: Record<RecoverySource, string> = {
  [RecoverySource.UNSPECIFIED]: "Recovered.",
  [RecoverySource.SALVAGE]: "Recovered, with its files as the crash left them.",
  [RecoverySource.FOUND]: "Recovered on a snapshot that was found in its store.",
  [RecoverySource.LAST_SNAPSHOT]: "Recovered on its last snapshot. What it wrote after that is lost.",
  [RecoverySource.EMPTY]: "Recovered. It will start with empty volumes.",
};

/** What makes sense in the actor's present state. */
export function actorActions(actor: Actor): Action[] {
  const ref = refTo(actor);
  const state = stateOf(actor);
  const [running, suspended] = [state === ActorState.RUNNING, state === ActorState.SUSPENDED];
  const paused = suspended && localSnapshot(actor) !== undefined;
  return [
    suspended && !isWaiting(actor) && resume(ref),
    (running || paused || isWaiting(actor)) && suspend(ref),
    state === ActorState.CRASHED && recover(ref),
    (running || (suspended && !paused && durableSnapshot(actor) !== undefined)) && fork(ref),
    state !== ActorState.DELETING && remove(actor),
  ].filter((action) => action !== false);
}

function resume(ref: Ref): Action {
  const call = (allowColdStart: boolean): Pick<Action, "method" | "run"> => ({
    method: Control.method.resumeActor,
    async run(options) {
      const actor = present((await control.resumeActor({ actor: ref, allowColdStart }, options)).actor);
      return `Resumed on worker ${present(hostOf(actor))}.`;
    },
  });
  const cold = warning(
    `Resume ${pathOf(ref)} without its memory?`,
    "It keeps its files, and its processes start afresh.",
    "Resume",
  );
  return {
    label: "Resume",
    ...call(false),
    otherwise: { allow_cold_start: { label: "Resume without memory", dialog: cold, ...call(true) } },
  };
}

function suspend(ref: Ref): Action {
  return {
    label: "Suspend",
    method: Control.method.suspendActor,
    run: async (options) =>
      withLoss("Suspended.", (await control.suspendActor({ actor: ref }, options)).actor),
  };
}

function recover(ref: Ref): Action {
  const call = (terms: { allowOlder?: true; empty?: true }): Pick<Action, "method" | "run"> => ({
    method: RecoveryService.method.recoverActor,
    async run(options) {
      const { actor, source } = await recovery.recoverActor({ actor: ref, ...terms }, options);
      return withLoss(RECOVERED[source], actor);
    },
  });
  const empty: Action = {
    label: "Recover empty",
    dialog: warning(
      `Recover ${pathOf(ref)} with no files?`,
      "Any snapshot that it has is removed, and it next starts with empty volumes.",
      "Recover",
    ),
    ...call({ empty: true }),
  };
  const older: Action = {
    label: "Give up the newest files",
    dialog: warning(
      `Give up the newest files of ${pathOf(ref)}?`,
      "It goes back to an earlier snapshot, if it has one. All that it wrote since then is lost.",
      "Recover",
    ),
    ...call({ allowOlder: true }),
    otherwise: { empty },
  };
  return { label: "Recover", ...call({}), otherwise: { allow_older: older, empty } };
}

function fork(ref: Ref): Action {
  return {
    label: "Fork",
    method: SnapshotService.method.forkActor,
    dialog: {
      title: `Fork ${pathOf(ref)}`,
      body: (
        <>
          <p>This starts a copy of the actor in the same atespace. A running actor is checkpointed first.</p>
          <label>
            Name of the copy
            <input name="name" required autocomplete="off" autocapitalize="none" spellcheck={false} />
          </label>
          <Confirm label="Fork" />
        </>
      ),
    },
    async run(options, fields) {
      const names = [(fields.get("name") as string).trim()];
      const { actors } = await snapshots.forkActor({ actor: ref, names }, options);
      return <>Forked to {link("actors", actors[0]?.metadata)}.</>;
    },
  };
}

/** It deletes what the dialog described: not a later actor of that name, nor one that has been resumed since. */
function remove(actor: Actor): Action {
  const [ref, { uid }] = [refTo(actor), metadataOf(actor)];
  const anyState = hostOf(actor) !== undefined;
  return {
    label: "Delete",
    method: Control.method.deleteActor,
    dialog: warning(
      `Delete ${pathOf(ref)}?`,
      `${anyState ? "It is stopped, and its" : "Its"} memory, files and snapshots are removed.`,
      "Delete",
    ),
    async run(options) {
      await control.deleteActor({ actor: ref, anyState, options: { uid } }, options);
      return "Deleted.";
    },
  };
}

function withLoss(outcome: string, actor: Actor | undefined): string {
  const loss = conditionOf(present(actor), "StateLost");
  return loss ? `${outcome} Its processes will start afresh: ${loss.message}` : outcome;
}
