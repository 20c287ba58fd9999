import type { ActorTemplate, Container } from "../../../../gen/ateapi/template_pb.js";
import { actorSize, RESOURCE_NAMES } from "../../../model/size.js";
import { fatal, ignored, soleContainer, type TemplateFault, templateFaults } from "../template-faults.js";
import { unknownCapabilities } from "./capabilities.js";

const RESERVED_PATH = /^\/(proc|sys|dev|\.berth|etc\/hosts)(\/|$)/;

/** The template's one container. Throws, naming every part that keeps this driver from running it. */
export function containerOf(template: ActorTemplate, driver: string): Container {
  return soleContainer(template, driver, ociFaults(template, driver));
}

export function ociFaults(template: ActorTemplate, driver: string): TemplateFault[] {
  const ownFaults = template.containers.flatMap((container, index) => {
    const at = ["containers", index];
    return [
      !container.image && fatal([...at, "image"], "a container with no image", "it needs an image; name one"),
      ...limitFaults(template, container, [...at, "resources"]),
      ...unknownCapabilities(container.securityContext?.capabilities).map((name) =>
        fatal(
          [...at, "securityContext", "capabilities"],
          `capability ${name}`,
          `Linux has no ${name}; correct the name, or remove it`,
        ),
      ),
      ...container.volumeMounts.map(
        ({ mountPath }, mount) =>
          RESERVED_PATH.test(mountPath) &&
          fatal(
            [...at, "volumeMounts", mount, "mountPath"],
            `mount_path ${mountPath}`,
            "the sandbox needs that path; mount the volume elsewhere",
          ),
      ),
    ];
  });
  return templateFaults(template, { keepsMemory: driver === "gvisor" }, ownFaults);
}

/**
 * Only the template's limits are enforced, which honours a container's limit that is no lower. Where the
 * template has no limit at all, the start fails, since the workload could otherwise take the whole worker.
 */
function limitFaults(
  template: ActorTemplate,
  container: Container,
  path: TemplateFault["path"],
): TemplateFault[] {
  const [enforced, asked] = [actorSize(template.resources), actorSize(container.resources)];
  return RESOURCE_NAMES.filter((name) => asked[name] > 0n).flatMap((name) => {
    const advice = `only the template's ${name} limit is enforced; move this one to the template's resources`;
    if (enforced[name] === 0n) return fatal(path, "a container's resources", advice);
    return enforced[name] > asked[name] ? ignored(path, advice) : [];
  });
}
