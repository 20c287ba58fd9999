import { type ActorTemplate, type Container, GoldenSnapshotMode } from "../../../gen/ateapi/template_pb.js";
import { SandboxFailure } from "../driver.js";
import { unknownCapabilities } from "./capabilities.js";

const RESERVED_PATH = /^\/(proc|sys|dev|\.berth|etc\/hosts)(\/|$)/;

/** The template's one container. Throws, naming every part that this driver cannot honour. */
export function containerOf(template: ActorTemplate, driver: string): Container {
  const { containers, volumes, snapshotConfig, sandboxConfig } = template;
  const [container] = containers;
  const faults = [
    containers.length !== 1 && `containers (it runs one, not ${containers.length})`,
    container?.image === "" && "a container with no image",
    container?.resources?.limits.length && "a container's resources (it enforces the template's)",
    ...unknownCapabilities(container?.securityContext?.capabilities).map(
      (name) => `capability ${name} (Linux has none of that name)`,
    ),
    ...(container?.volumeMounts ?? []).map(
      ({ mountPath }) => RESERVED_PATH.test(mountPath) && `mount_path ${mountPath} (the sandbox needs it)`,
    ),
    ...volumes.map(({ name, durableDir }) => !durableDir && `volume ${name} (it has only durable_dir)`),
    snapshotConfig?.storageLocation && "storage_location (it saves to the agent's snapshot directory)",
    snapshotConfig?.goldenSnapshotConfig?.mode === GoldenSnapshotMode.ENABLED &&
      "golden_snapshot_config (it takes no golden snapshots)",
    sandboxConfig?.configName && "config_name (it has no named configurations)",
  ].filter((fault) => typeof fault === "string" && fault !== "");
  if (container && faults.length === 0) return container;
  throw new SandboxFailure("TemplateUnsupported", `the ${driver} driver cannot honour ${faults.join(", ")}`);
}
