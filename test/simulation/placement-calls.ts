// Calls that put each placement rule to the test. Chance alone seldom leaves one rule to decide a placement.
import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { PlacementRule } from "../../gen/berth/v1/fleet_pb.js";
import { reasonOf } from "../../src/client/errors.js";
import { actorIn, type Call, scoped } from "./calls.js";
import { odds, oneOf } from "./chance.js";
import { heldBackBy, needsOf, obstaclesOn } from "./fit.js";
import type { History } from "./history.js";
import { ACTORS } from "./settings.js";

/**
 * Queues an actor for one worker that a single obstacle keeps it off, if this run has not tried that obstacle yet.
 * A server that overlooks the obstacle places the actor there.
 */
export function tryAnObstacle(history: History): Omit<Call, "weight"> | undefined {
  const suspended = ACTORS.flatMap((name) => history.actor(name) ?? []).filter(
    ({ status, workerSelector }) =>
      status!.state === ActorState.SUSPENDED && !workerSelector?.matchLabels.only,
  );
  const trials = suspended.flatMap((actor) => {
    const needs = { ...needsOf(history.fleet, actor, false), labels: {} };
    return history.workers.flatMap((worker) => {
      const [first, second] = obstaclesOn(history, worker, needs);
      return first && !second && !history.journal.seen.has(heldBackBy(first.name)) ? { actor, worker } : [];
    });
  });
  if (trials.length === 0) return undefined;
  const { actor, worker } = oneOf(trials);
  const only = worker.metadata!.name;
  return {
    name: "queue for one worker",
    async make({ control }) {
      const ref = scoped(actor.metadata!.name);
      if (!worker.labels.only)
        await control.updateWorker({ worker: { ...worker, labels: { ...worker.labels, only } } });
      const { metadata, actorTemplate, workerSelector } = actor;
      await control.updateActor({
        actor: { metadata, actorTemplate, workerSelector: { matchLabels: { only } } },
      });
      try {
        return await control.resumeActor({ actor: ref, queueSeconds: 1, noWait: true });
      } catch (error) {
        // This one obstacle refuses the actor, where the others make it wait.
        if (reasonOf(error) === "TEMPLATE_HAS_NO_CONTAINER")
          history.journal.note(heldBackBy("an agent with nothing to start"));
        throw error;
      } finally {
        await control.updateActor({ actor: { ...(await control.getActor({ actor: ref })), workerSelector } });
      }
    },
  };
}

/** What the journal notes when `explain` counts workers under this rule. */
export function explained(rule: PlacementRule) {
  return `explain counted ${PlacementRule[rule]}`;
}

export const EXPLAIN: Call = {
  name: "explain",
  weight: 5,
  async make({ fleet, history }) {
    const choosy = ACTORS.find((name) => history.actor(name)?.workerSelector);
    const [actor, revision] = [
      choosy && odds(0.5) ? scoped(choosy) : actorIn(history, ActorState.SUSPENDED),
      history.revision,
    ];
    const answer = await fleet.explainPlacement({ actor });
    // After a commit, nobody knows which state the answer describes.
    if (history.revision !== revision) return answer;
    const needs = needsOf(history.fleet, history.actor(actor.name)!, false);
    // A template with no container is held against agents only once one would be chosen.
    if (needs.template.containers.length === 0) return answer;
    const counted = answer.exclusions.flatMap(({ rule, workers }) =>
      Array(workers).fill(PlacementRule[rule]),
    );
    const failed = history.workers.flatMap((worker) => obstaclesOn(history, worker, needs)[0] ?? []);
    const [said, right] = [counted, failed.map(({ rule }) => PlacementRule[rule])].map((all) =>
      all.sort().join(),
    );
    history.journal.require(said === right, `explain counts [${said}] for ${actor.name}, and not [${right}]`);
    for (const { rule } of answer.exclusions) history.journal.seen.add(explained(rule));
    return answer;
  },
};
