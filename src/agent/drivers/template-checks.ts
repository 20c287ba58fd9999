import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { type ActorTemplate, type Volume } from "../../../gen/ateapi/template_pb.js";
import { isNamedResource } from "../../model/size.js";
import { type Check, fatal, ignored } from "./template-faults.js";

// The checks that the built-in drivers have in common.

export const oneContainer: Check<ActorTemplate> = ({ containers: { length } }) =>
  length !== 1 &&
  fatal(
    ["containers"],
    "containers",
    `it runs one, not ${length}; give each program a template, or start them all from one image`,
  );

export const onlyDurableDir: Check<Volume> = ({ name, durableDir }, path) =>
  !durableDir &&
  fatal(
    path,
    `volume ${name}`,
    "its only kind of volume is durableDir; write that, or remove the volume and its mounts",
  );

export const noStorageLocation: Check<string> = (location, path) =>
  location && ignored(path, "snapshots go to the agent's snapshot store; remove it");

export const noConfigName: Check<string> = (name, path) =>
  name && ignored(path, "the agent's flags configure the sandbox; remove it");

export function keptFidelity({
  keepsMemory,
  keepsRoot = false,
}: {
  keepsMemory: boolean;
  keepsRoot?: boolean;
}): Check<SnapshotFidelity> {
  const [kept, most] = keepsRoot ? ["the root and the volumes", "ROOTFS"] : ["the volumes", "VOLUMES"];
  return (fidelity, path) =>
    ((fidelity === SnapshotFidelity.ROOTFS && !keepsRoot) ||
      (fidelity === SnapshotFidelity.MEMORY && !keepsMemory)) &&
    ignored(
      path,
      `the snapshots will hold only ${kept}; write preferredFidelity: ${most}, or MEMORY with the class gvisor`,
    );
}

export const noDevice: Check<string> = (name, path) =>
  isNamedResource(name) &&
  fatal(
    path,
    `the resource ${name}`,
    "it passes no device to a sandbox; remove it, or use a driver of your own that does",
  );
