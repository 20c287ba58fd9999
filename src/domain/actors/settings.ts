import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { ActorSettings } from "../../../gen/berth/v1/settings_pb.js";
import { bytesOf, overlay } from "../../model/environment.js";
import { ACCESS, hasFeatures } from "../../model/features.js";
import { bytesOfEntries, type Labels } from "../../model/labels.js";
import {
  ACTOR_ENV_BYTES_MAX,
  ACTOR_VARIABLES_MAX,
  ANNOTATION_BYTES_MAX,
  ANNOTATIONS_MAX,
  LABELS_MAX,
  PUBLIC_PORTS_MAX,
} from "../../model/limits.js";
import { invalid, Refusal } from "../../model/refusal.js";
import type { Ledger } from "../ledger.js";
import { idleSecondsOf, restartTtl } from "../lifetimes/timers.js";
import { save } from "../objects.js";
import { requeue } from "../queue/queue.js";
import { requireClaimed } from "../warm-pools/membership.js";
import { assignmentOf, workerNamed } from "../workers/assignments.js";
import { ASSIGNMENTS } from "../workers/tables.js";
import { announce } from "./status.js";
import { ACTORS } from "./tables.js";

export function configureActor(ledger: Ledger, actor: Actor, settings: ActorSettings): Actor {
  requireClaimed(actor);
  const changed = withSettings(actor, settings);
  const timed =
    (settings.ttlSeconds ?? settings.ttlMode) === undefined ? changed : restartTtl(ledger, changed);
  updateIdleTime(ledger, timed);
  announce(ledger, "actor updated", timed);
  return requeue(ledger, save(ledger, ACTORS, timed));
}

/** Returns the actor, and leaves saving it to the caller. */
export function withSettings(actor: Actor, settings: ActorSettings | undefined): Actor {
  if (!settings) return actor;
  const ports = actor.publicPorts.filter((port) => !settings.removePublicPorts.includes(port));
  return checkTotals({
    ...actor,
    labels: { ...withoutKeys(actor.labels, settings.removeLabels), ...settings.labels },
    annotations: { ...withoutKeys(actor.annotations, settings.removeAnnotations), ...settings.annotations },
    env: overlay(
      actor.env.filter(({ name }) => !settings.removeEnv.includes(name)),
      settings.env,
    ),
    publicPorts: [...new Set([...ports, ...settings.publicPorts])],
    idleSuspendSeconds: settings.idleSuspendSeconds ?? actor.idleSuspendSeconds,
    ttlSeconds: settings.ttlSeconds ?? actor.ttlSeconds,
    ttlMode: settings.ttlMode ?? actor.ttlMode,
    allPortsPublic: settings.allPortsPublic ?? actor.allPortsPublic,
    noWake: settings.noWake ?? actor.noWake,
  });
}

function withoutKeys(entries: Labels, keys: readonly string[]): Labels {
  return Object.fromEntries(Object.entries(entries).filter(([key]) => !keys.includes(key)));
}

/** Tells the agent of a placed actor its new idle time. */
export function updateIdleTime(ledger: Ledger, actor: Actor): void {
  const [assignment, idleSuspendSeconds] = [assignmentOf(ledger, actor), idleSecondsOf(ledger, actor)];
  if (!assignment || assignment.idleSuspendSeconds === idleSuspendSeconds) return;
  if (idleSuspendSeconds > 0 && !hasFeatures(workerNamed(ledger, assignment.worker), [ACCESS])) {
    throw new Refusal(
      "AGENT_LACKS_FEATURE",
      `worker ${assignment.worker} has no agent that measures idleness; upgrade its agent, or suspend the actor first`,
    );
  }
  ledger.put(ASSIGNMENTS, { ...assignment, idleSuspendSeconds });
}

/** Each request is within the limits, but several together could pass them. */
function checkTotals(actor: Actor): Actor {
  const totals = [
    ["labels", Object.keys(actor.labels).length, LABELS_MAX, "labels"],
    ["env", actor.env.length, ACTOR_VARIABLES_MAX, "variables"],
    ["env", bytesOf(actor.env), ACTOR_ENV_BYTES_MAX, "bytes of variables"],
    ["public_ports", actor.publicPorts.length, PUBLIC_PORTS_MAX, "public ports"],
    ["annotations", Object.keys(actor.annotations).length, ANNOTATIONS_MAX, "annotations"],
    ["annotations", bytesOfEntries(actor.annotations), ANNOTATION_BYTES_MAX, "bytes of annotations"],
  ] as const;
  const violations = totals
    .filter(([, total, most]) => total > most)
    .map(([field, total, most, unit]) => ({
      field: `settings.${field}`,
      description: `would give the actor ${total} ${unit}, and the limit is ${most}`,
    }));
  if (violations.length > 0) throw invalid(violations);
  return actor;
}
