import { join } from "node:path";
import type { ActorTemplate, Container } from "../../../../gen/ateapi/template_pb.js";
import { fatal, ignored, soleContainer, type TemplateFault, templateFaults } from "../template-faults.js";

/** Names the directory that holds the durable directories. */
export const VOLUMES_VARIABLE = "BERTH_VOLUMES";

const USE_A_SANDBOX = "remove it, or use the class gvisor or runc";

/** The template's one container. Throws, naming every part that keeps this driver from running it. */
export function containerOf(template: ActorTemplate): Container {
  return soleContainer(template, "process", processFaults(template));
}

export function processFaults(template: ActorTemplate): TemplateFault[] {
  const reserved = ["PORT", VOLUMES_VARIABLE, ...template.volumes.map(({ name }) => volumeVariable(name))];
  const containerFaults = template.containers.flatMap((container, index) => {
    const { command, image, resources, securityContext, env } = container;
    const capabilities = securityContext?.capabilities;
    const at = ["containers", index];
    return [
      !command[0] &&
        fatal(
          [...at, "command"],
          "an empty command",
          "with no image there is no entrypoint; write a command",
        ),
      image &&
        ignored(
          [...at, "image"],
          `the command runs on the host, with no image and no mounts; ${USE_A_SANDBOX}`,
        ),
      resources?.limits.length && ignored([...at, "resources"], `it enforces no limit; ${USE_A_SANDBOX}`),
      (capabilities?.add.length || capabilities?.drop.length) &&
        fatal([...at, "securityContext"], "security_context", `it isolates nothing; ${USE_A_SANDBOX}`),
      ...env.map(
        ({ name }, variable) =>
          reserved.includes(name) &&
          fatal([...at, "env", variable], `env ${name}`, "it sets that variable itself; remove it"),
      ),
    ];
  });
  return templateFaults(template, { keepsMemory: false }, [
    ...containerFaults,
    template.resources?.limits.length &&
      ignored(["resources"], "the limits are booked, but only the classes gvisor and runc enforce them"),
  ]);
}

/** All that the workload gets: nothing comes from the agent's own environment. */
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
