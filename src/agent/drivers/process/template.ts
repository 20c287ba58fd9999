import { join } from "node:path";
import type { ActorTemplate, Container } from "../../../../gen/ateapi/template_pb.js";
import { isNamedResource } from "../../../model/size.js";
import {
  keptFidelity,
  noConfigName,
  noDevice,
  noStorageLocation,
  oneContainer,
  onlyDurableDir,
} from "../template-checks.js";
import { fatal, ignored, soleContainer, type TemplateFault, templateFaults } from "../template-faults.js";

/** Names the directory that holds the durable directories. */
export const VOLUMES_VARIABLE = "BERTH_VOLUMES";

const USE_A_SANDBOX = "remove it, or use the class gvisor or runc";

/** The template's one container. Throws, naming every part that keeps this driver from running it. */
export function containerOf(template: ActorTemplate): Container {
  return soleContainer(template, "process", processFaults(template));
}

/** Says what the process driver does with each field of a template. */
export function processFaults(template: ActorTemplate): TemplateFault[] {
  const reserved = ["PORT", VOLUMES_VARIABLE, ...template.volumes.map(({ name }) => volumeVariable(name))];
  return templateFaults(template, {
    $check: oneContainer,
    metadata: "unused",
    workerSelector: "unused",
    tolerations: "unused",
    egressRules: "unsupported",
    idleSuspendSeconds: "unused",
    ttlSeconds: "unused",
    diskLimit: "honoured",
    sudo: "unused",
    interactive: (on, path) =>
      on && fatal(path, "an interactive template", "it has no guest; use gvisor or runc"),
    status: "unused",
    containers: {
      name: "unused",
      command: ([program], path) =>
        !program && fatal(path, "an empty command", "with no image there is no entrypoint; write a command"),
      args: "honoured",
      image: (image, path) =>
        image && ignored(path, `the command runs on the host, with no image and no mounts; ${USE_A_SANDBOX}`),
      resources: {
        $check: ({ limits }, path) =>
          limits.length && ignored(path, `it limits neither cpu nor memory; ${USE_A_SANDBOX}`),
        limits: "unsupported",
      },
      securityContext: {
        $check: ({ capabilities }, path) =>
          (capabilities?.add.length || capabilities?.drop.length) &&
          fatal(path, "security_context", `it isolates nothing; ${USE_A_SANDBOX}`),
        capabilities: { add: "unsupported", drop: "unsupported" },
      },
      env: {
        $check: ({ name }, path) =>
          reserved.includes(name) && fatal(path, `env ${name}`, "it sets that variable itself; remove it"),
        name: "honoured",
        value: "honoured",
      },
      // The workload finds its port and its volumes in its environment.
      wakeupProbe: { httpGet: { path: "honoured", port: "unused" }, timeoutSeconds: "honoured" },
      volumeMounts: { name: "unused", mountPath: "unused" },
    },
    resources: {
      $check: ({ limits }, path) =>
        limits.some(({ name }) => !isNamedResource(name)) &&
        ignored(path, "the limits are booked, but only the classes gvisor and runc enforce them"),
      limits: { name: noDevice, quantity: "unused" },
    },
    volumes: {
      $check: onlyDurableDir,
      name: "honoured",
      durableDir: {},
      externalVolumeTemplate: "unsupported",
      systemInfo: "unsupported",
      image: "unsupported",
    },
    snapshotConfig: {
      storageLocation: noStorageLocation,
      preferredFidelity: keptFidelity({ keepsMemory: false }),
      goldenSnapshotConfig: "unused",
      intervalSeconds: "unused",
    },
    sandboxConfig: { sandboxClass: "unused", configName: noConfigName },
  });
}

/** The workload's whole environment. Nothing comes from the agent's own. */
export function environmentOf(
  template: ActorTemplate,
  port: number,
  volumes: string,
): Record<string, string> {
  return Object.fromEntries([
    ...containerOf(template).env.map(({ name, value }) => [name, value] as const),
    ...template.volumes.map(({ name }) => [volumeVariable(name), join(volumes, name)] as const),
    [VOLUMES_VARIABLE, volumes],
    ["PORT", String(port)],
  ]);
}

function volumeVariable(name: string): string {
  return `BERTH_VOLUME_${name.toUpperCase().replaceAll("-", "_")}`;
}
