import { equals } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import { type ActorTemplate, VolumeSchema } from "../../gen/ateapi/template_pb.js";
import { latestSnapshot, stateOf } from "./actor.js";
import { metadataOf, pathOf } from "./refs.js";
import { templateClass } from "./sandbox-class.js";

/** The label that `berth rollout` keeps on a running actor while it moves it, so that a second run knows to resume it. */
export const ROLLOUT_LABEL = "berth.dev/resume-after-rollout";

/** Why an actor cannot go from one template to another, if it cannot. Its files must fit the new one. */
export function obstacleToSwap(actor: Actor, from: ActorTemplate, to: ActorTemplate): string | undefined {
  const [before, after] = [pathOf(metadataOf(from)), pathOf(metadataOf(to))];
  if (templateClass(from) !== templateClass(to))
    return `template ${after} is of class ${templateClass(to)}, not ${templateClass(from)}; choose one with the class of ${before}`;
  // An actor that has saved nothing since it left a template can go back to it, and loses no file.
  const saved = latestSnapshot(actor);
  if (stateOf(actor) === ActorState.SUSPENDED && (!saved || saved.actorTemplateUid === metadataOf(to).uid))
    return undefined;
  const lost = from.volumes.find(
    (volume) => !to.volumes.some((other) => equals(VolumeSchema, volume, other)),
  );
  return (
    lost &&
    `template ${after} lacks or changes volume ${lost.name}; choose one with every volume of ${before}`
  );
}
