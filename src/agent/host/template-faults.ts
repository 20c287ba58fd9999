import { type ActorTemplate, type Container, GoldenSnapshotMode } from "../../../gen/ateapi/template_pb.js";
import { SandboxFailure } from "../driver.js";

/**
 * The template's one container. Throws, naming every part that the driver cannot honour: those that no driver
 * here can, and the strings among `ownFaults`.
 */
export function soleContainer(
  template: ActorTemplate,
  driver: string,
  ownFaults: readonly unknown[],
): Container {
  const { containers, volumes, snapshotConfig, sandboxConfig } = template;
  const [container] = containers;
  const faults = [
    containers.length !== 1 && `containers (it runs one, not ${containers.length})`,
    ...ownFaults,
    ...volumes.map(({ name, durableDir }) => !durableDir && `volume ${name} (it has only durable_dir)`),
    snapshotConfig?.storageLocation && "storage_location (it saves to the agent's snapshot directory)",
    snapshotConfig?.goldenSnapshotConfig?.mode === GoldenSnapshotMode.ENABLED &&
      "golden_snapshot_config (it takes no golden snapshots)",
    sandboxConfig?.configName && "config_name (it has no named configurations)",
  ].filter((fault) => typeof fault === "string" && fault !== "");
  if (container && faults.length === 0) return container;
  throw new SandboxFailure("TemplateUnsupported", `the ${driver} driver cannot honour ${faults.join(", ")}`);
}
