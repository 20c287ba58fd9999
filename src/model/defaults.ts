import { clone, create } from "@bufbuild/protobuf";
import { SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import {
  type ActorTemplate,
  ActorTemplateSchema,
  SnapshotConfigSchema,
} from "../../gen/ateapi/template_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { metadataOf } from "./refs.js";

// What the server fills in when it creates an object.

const PROBE_TIMEOUT_SECONDS_DEFAULT = 30;

export function templateWithDefaults(spec: ActorTemplate): ActorTemplate {
  const template = clone(ActorTemplateSchema, spec);
  template.snapshotConfig ??= create(SnapshotConfigSchema);
  template.snapshotConfig.preferredFidelity ||= SnapshotFidelity.MEMORY;
  for (const { wakeupProbe } of template.containers) {
    if (!wakeupProbe?.httpGet) continue;
    wakeupProbe.httpGet.path ||= "/";
    wakeupProbe.timeoutSeconds ||= PROBE_TIMEOUT_SECONDS_DEFAULT;
  }
  return template;
}

export function workerWithDefaults(spec: Worker): Worker {
  return {
    ...spec,
    workerNamespace: spec.workerNamespace || "default",
    workerPool: spec.workerPool || "default",
    nodeName: spec.nodeName || metadataOf(spec).name,
  };
}
