import { join } from "node:path";
import type { ActorTemplate, Container } from "../../../gen/ateapi/template_pb.js";
import { soleContainer } from "../host/template-faults.js";

/** Names the directory that holds the durable directories. */
export const VOLUMES_VARIABLE = "BERTH_VOLUMES";

/** The template's one container. Throws, naming every part that this driver cannot honour. */
export function containerOf(template: ActorTemplate): Container {
  const [container] = template.containers;
  const capabilities = container?.securityContext?.capabilities;
  const own = new Set([
    "PORT",
    VOLUMES_VARIABLE,
    ...template.volumes.map(({ name }) => volumeVariable(name)),
  ]);
  return soleContainer(template, "process", [
    container && !container.command[0] && "an empty command (it uses no image, so there is no entrypoint)",
    (capabilities?.add.length || capabilities?.drop.length) && "security_context (it isolates nothing)",
    ...(container?.env ?? []).map(({ name }) => own.has(name) && `env ${name} (it sets that itself)`),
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
