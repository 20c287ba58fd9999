import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { type ActorTemplate, type Container, GoldenSnapshotMode } from "../../../gen/ateapi/template_pb.js";
import { SandboxFailure } from "../driver.js";

/** A part of a template that a built-in driver cannot honour. `berth create` warns of each. */
export interface TemplateFault {
  /** Field names and list indexes, from the template down. */
  readonly path: readonly (string | number)[];
  /** Why not, and what to write instead. */
  readonly advice: string;
  /** Names the part in the error of the start that it fails. Absent if the driver ignores the part. */
  readonly fatalPart?: string;
}

export function ignored(path: TemplateFault["path"], advice: string): TemplateFault {
  return { path, advice };
}

export function fatal(path: TemplateFault["path"], fatalPart: string, advice: string): TemplateFault {
  return { path, advice, fatalPart };
}

/** What no built-in driver can honour, followed by a driver's own faults. Falsy entries are left out. */
export function templateFaults(
  { containers, volumes, snapshotConfig, sandboxConfig }: ActorTemplate,
  { keepsMemory }: { keepsMemory: boolean },
  ownFaults: readonly (TemplateFault | false | undefined | "" | 0)[],
): TemplateFault[] {
  const fidelity = snapshotConfig?.preferredFidelity;
  return [
    containers.length !== 1 &&
      fatal(
        ["containers"],
        "containers",
        `it runs one, not ${containers.length}; give each program a template, or start them all from one image`,
      ),
    ...ownFaults,
    ...volumes.map(
      ({ name, durableDir }, index) =>
        !durableDir &&
        fatal(
          ["volumes", index],
          `volume ${name}`,
          "its only kind of volume is durableDir; write that, or remove the volume and its mounts",
        ),
    ),
    snapshotConfig?.storageLocation &&
      ignored(["snapshotConfig", "storageLocation"], "snapshots go to the agent's --snapshot-dir; remove it"),
    (fidelity === SnapshotFidelity.ROOTFS || (fidelity === SnapshotFidelity.MEMORY && !keepsMemory)) &&
      ignored(
        ["snapshotConfig", "preferredFidelity"],
        "the snapshots will hold only the volumes; write preferredFidelity: VOLUMES, or MEMORY with the class gvisor",
      ),
    snapshotConfig?.goldenSnapshotConfig?.mode === GoldenSnapshotMode.ENABLED &&
      ignored(
        ["snapshotConfig", "goldenSnapshotConfig"],
        "a new actor starts cold; remove it, and keep actors ready with 'berth create warmpool'",
      ),
    sandboxConfig?.configName &&
      ignored(["sandboxConfig", "configName"], "the agent's flags configure the sandbox; remove it"),
  ].filter((fault) => typeof fault === "object");
}

/** The template's one container. Throws if any fault is fatal, naming each that is. */
export function soleContainer(
  { containers: [container] }: ActorTemplate,
  driver: string,
  faults: readonly TemplateFault[],
): Container {
  const parts = faults.flatMap(({ fatalPart, advice }) => (fatalPart ? `${fatalPart} (${advice})` : []));
  if (container && parts.length === 0) return container;
  throw new SandboxFailure("TemplateUnsupported", `the ${driver} driver cannot honour ${parts.join(", ")}`);
}
