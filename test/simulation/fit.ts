// Who fits where, worked out from actors, templates and workers alone, and with none of the scheduler's code.
import type { Actor } from "../../gen/ateapi/actor_pb.js";
import { type ObjectRef, type Resources, SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../gen/ateapi/template_pb.js";
import { type Worker, WorkerState } from "../../gen/ateapi/worker_pb.js";
import { TEMPLATES } from "../../src/domain/templates/tables.js";
import { ASSIGNMENTS, WORKERS } from "../../src/domain/workers/tables.js";
import type { View } from "../../src/ledger/memory.js";

export function classOf(worker: Worker | undefined) {
  return worker?.status!.defaultRuntime?.sandboxClass;
}

/** Every quantity in a run is a whole number of cpus. */
export function cpusOf(resources: Resources | undefined) {
  return Number(resources?.limits[0]?.quantity ?? 0);
}

export function templateAt(fleet: View, ref: ObjectRef | undefined) {
  return fleet.get(TEMPLATES, { scope: ref!.atespace, name: ref!.name })!;
}

export function desiredCpus(fleet: View, { status, actorTemplate }: Actor) {
  return cpusOf(status!.desiredResources ?? templateAt(fleet, actorTemplate).resources);
}

/** Whether the worker takes new actors of a template, room apart. */
export function isOpenTo({ taints, status }: Worker, { tolerations }: ActorTemplate) {
  return (
    status!.state === WorkerState.ACTIVE &&
    !status!.cordoned &&
    status!.agent?.session !== "" &&
    taints.every((taint) =>
      tolerations.some(
        ({ key, operator, value }) => key === taint.key && (operator === "Exists" || value === taint.value),
      ),
    )
  );
}

/** The workers that could start a new actor of a template now. */
export function roomFor(fleet: View, template: ActorTemplate, cpus = cpusOf(template.resources)) {
  return fleet.all(WORKERS).filter((worker) => {
    const { capacity, conditions } = worker.status!;
    const booked = fleet.inScope(ASSIGNMENTS, worker.metadata!.name);
    return (
      classOf(worker) === template.sandboxConfig!.sandboxClass &&
      isOpenTo(worker, template) &&
      !conditions.some(({ type }) => type === "Benched") &&
      booked.length < capacity!.actors &&
      booked.reduce((sum, { booking }) => sum + cpusOf(booking!.resources), cpus) <=
        cpusOf(capacity!.resources)
    );
  });
}

/** A worker on which a suspended actor could be resumed now. */
export function placeFor(fleet: View, actor: Actor, allowColdStart: boolean) {
  const template = templateAt(fleet, actor.actorTemplate);
  const snapshot = actor.status!.snapshots.at(-1);
  const needsRuntime =
    !allowColdStart &&
    snapshot?.fidelity === SnapshotFidelity.MEMORY &&
    snapshot.actorTemplateUid === template.metadata!.uid;
  return roomFor(fleet, template, desiredCpus(fleet, actor)).find(
    ({ metadata, labels, status }) =>
      Object.entries(actor.workerSelector?.matchLabels ?? {}).every(
        ([key, value]) => labels[key] === value,
      ) &&
      (!snapshot?.locality || snapshot.locality === metadata!.name) &&
      (!snapshot?.store || snapshot.store === status!.agent?.snapshotStore) &&
      (!needsRuntime ||
        (snapshot.sandboxRuntime?.version?.schemaVersion ?? "") ===
          (status!.defaultRuntime!.version?.schemaVersion ?? "")),
  );
}
