import { ConnectError } from "@connectrpc/connect";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { BerthClient } from "../../client/client.js";
import { reasonOf, unlessNotFound } from "../../client/errors.js";
import { isSettled, localSnapshot, phaseOf, stateOf } from "../../model/actor.js";
import { QUEUE_SECONDS_MAX } from "../../model/duration.js";
import { metadataOf, pathOf, present, type Ref } from "../../model/refs.js";
import type { Reason } from "../../model/refusal.js";
import { ROLLOUT_LABEL } from "../../model/template-swap.js";
import { isRefusal } from "../failure.js";
import { actors, statusText } from "../kinds/actors.js";
import { retryOnConflict } from "../retry.js";
import type { Goal } from "../waiting/goals.js";
import { until } from "../waiting/until.js";
import { WaitFailed } from "../waiting/wait-failed.js";
import { type Route, uses } from "./route.js";

// A running actor is labelled, suspended onto the new template, resumed, and unlabelled. Each step is stored, so a
// second run finds the actor wherever the first one left it.

const CONFLICTS: readonly Reason[] = ["STALE_VERSION", "OPERATION_IN_FLIGHT", "WRONG_ACTOR_STATE"];
/** After these the new template has served no request, so going back loses nothing. */
const NOT_STARTED: readonly Reason[] = [
  "OPERATION_FAILED",
  "FLEET_FULL",
  "NO_MATCHING_WORKER",
  "QUOTA_EXCEEDED",
  "TEMPLATE_HAS_NO_CONTAINER",
];

const SETTLED: Goal<Actor> = {
  kind: actors,
  whenAbsent: "met",
  progressOf: (actor) => (isSettled(actor) && phaseOf(actor) !== "resizing" ? "met" : "pending"),
  describe: statusText,
};

export function isHalfMoved({ labels }: Actor): boolean {
  return ROLLOUT_LABEL in labels;
}

/** Moves one actor, and says what became of it. */
export function moveActor(route: Route, ref: Ref): Promise<string> {
  const { client, terminal, from, to, timeoutMs } = route;
  return retryOnConflict(CONFLICTS, async () => {
    const found = await unlessNotFound(actors.get(client, ref));
    const actor =
      found && SETTLED.progressOf(found) === "pending"
        ? ((await until(client, terminal, ref, SETTLED, timeoutMs)) as Actor | undefined)
        : found;
    if (!actor) return "was deleted meanwhile";
    if (!uses(actor, from) && !uses(actor, to)) return "was given another template meanwhile";
    if (stateOf(actor) === ActorState.CRASHED) throw new WaitFailed(crashedText(actor));

    const runs = stateOf(actor) === ActorState.RUNNING;
    if (uses(actor, from)) await (runs ? suspendOntoNew(route, ref) : setTemplate(client, actor, to));
    if (!runs && !isHalfMoved(actor))
      return `moved, and still ${localSnapshot(actor) ? "paused" : "suspended"}`;
    await resumeOnNew(route, ref);
    await unlabel(client, ref);
    return "moved, and running";
  });
}

export function crashedText(actor: Actor): string {
  return `actor ${pathOf(metadataOf(actor))} is CRASHED, and cannot be moved: recover, revert or delete it`;
}

async function suspendOntoNew({ client, to, timeoutMs }: Route, ref: Ref): Promise<void> {
  await client.settings.configureActor({ actor: ref, settings: { labels: { [ROLLOUT_LABEL]: "true" } } });
  try {
    const { actor } = await client.control.suspendActor({ actor: ref, nextTemplate: to }, { timeoutMs });
    if (actor && uses(actor, to)) return;
  } catch (error) {
    // An actor that runs on must not be resumed by a later run, after its owner has suspended it.
    if (isRefusal(error) && stateOf(await actors.get(client, ref)) === ActorState.RUNNING)
      await unlabel(client, ref);
    throw error;
  }
  await client.control.resumeActor({ actor: ref }, { timeoutMs });
  await unlabel(client, ref);
  throw new WaitFailed(`template ${pathOf(to)} was deleted, so actor ${pathOf(ref)} runs on its old one`);
}

async function resumeOnNew(route: Route, ref: Ref): Promise<void> {
  const { client, from, to, timeoutMs } = route;
  try {
    await client.control.resumeActor({ actor: ref }, { timeoutMs });
  } catch (error) {
    if (!NOT_STARTED.some((reason) => reason === reasonOf(error))) throw error;
    const fate = await putBack(route, ref).then(
      () => `It is running on ${pathOf(from)} again`,
      (failure: unknown) => `It could not be put back either: ${ConnectError.from(failure).rawMessage}`,
    );
    const why = ConnectError.from(error).rawMessage.replace(/\.?\s*$/, "");
    throw new WaitFailed(`actor ${pathOf(ref)} did not start on ${pathOf(to)}: ${why}. ${fate}`);
  }
}

/** Its snapshot is still the old template's, so it gets its memory back too. It waits if its room has been taken. */
async function putBack({ client, from, timeoutMs }: Route, ref: Ref): Promise<void> {
  const failed = await actors.get(client, ref);
  const { actor } =
    stateOf(failed) === ActorState.CRASHED
      ? await client.control.revertActor({ actor: ref })
      : { actor: failed };
  await setTemplate(client, present(actor), from);
  const queueSeconds = Math.min(QUEUE_SECONDS_MAX, Math.ceil(timeoutMs / 1000));
  await client.control.resumeActor({ actor: ref, queueSeconds }, { timeoutMs: 2 * timeoutMs });
  await unlabel(client, ref);
}

async function setTemplate(
  { control }: BerthClient,
  { metadata, workerSelector }: Actor,
  actorTemplate: Ref,
): Promise<void> {
  await control.updateActor({ actor: { metadata, workerSelector, actorTemplate } });
}

async function unlabel({ settings }: BerthClient, actor: Ref): Promise<void> {
  await settings.configureActor({ actor, settings: { removeLabels: [ROLLOUT_LABEL] } });
}
