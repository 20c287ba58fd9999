import { constants } from "node:fs";
import { access, stat } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { type ActorTemplate, type Container, GoldenSnapshotMode } from "../../../gen/ateapi/template_pb.js";
import { SandboxFailure } from "../driver.js";

/** Names the directory that holds the durable directories. */
export const VOLUMES_VARIABLE = "BERTH_VOLUMES";

/** The template's one container. Throws, naming every part that this driver cannot honour. */
export function containerOf(template: ActorTemplate): Container {
  const { containers, volumes, snapshotConfig, sandboxConfig } = template;
  const [container] = containers;
  const capabilities = container?.securityContext?.capabilities;
  const own = new Set(["PORT", VOLUMES_VARIABLE, ...volumes.map(({ name }) => volumeVariable(name))]);
  const faults = [
    containers.length !== 1 && `containers (it runs one, not ${containers.length})`,
    container && !container.command[0] && "an empty command (it uses no image, so there is no entrypoint)",
    (capabilities?.add.length || capabilities?.drop.length) && "security_context (it isolates nothing)",
    ...(container?.env ?? []).map(({ name }) => own.has(name) && `env ${name} (it sets that itself)`),
    ...volumes.map(({ name, durableDir }) => !durableDir && `volume ${name} (it has only durable_dir)`),
    snapshotConfig?.storageLocation && "storage_location (it saves to the agent's snapshot directory)",
    snapshotConfig?.goldenSnapshotConfig?.mode === GoldenSnapshotMode.ENABLED &&
      "golden_snapshot_config (it takes no golden snapshots)",
    sandboxConfig?.configName && "config_name (it has no named configurations)",
  ].filter((fault) => typeof fault === "string" && fault !== "");
  if (container && faults.length === 0) return container;
  throw new SandboxFailure("TemplateUnsupported", `the process driver cannot honour ${faults.join(", ")}`);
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

/** Looks a bare name up on the template's PATH or, if it sets none, on the agent's. */
export async function findProgram(name: string, path = process.env.PATH ?? ""): Promise<string> {
  if (name.includes("/")) return name;
  for (const directory of path.split(delimiter).filter(Boolean)) {
    const candidate = resolve(directory, name);
    if (await isProgram(candidate)) return candidate;
  }
  throw new SandboxFailure("CommandNotFound", `cannot run ${name}: no such command on the PATH`);
}

async function isProgram(path: string): Promise<boolean> {
  try {
    await access(path, constants.X_OK);
    return (await stat(path)).isFile();
  } catch {
    return false;
  }
}

function volumeVariable(name: string): string {
  return `BERTH_VOLUME_${name.toUpperCase().replaceAll("-", "_")}`;
}
