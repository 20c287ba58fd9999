import type { ActorTemplate, Container } from "../../../gen/ateapi/template_pb.js";
import { soleContainer } from "../host/template-faults.js";
import { unknownCapabilities } from "./capabilities.js";

const RESERVED_PATH = /^\/(proc|sys|dev|\.berth|etc\/hosts)(\/|$)/;

/** The template's one container. Throws, naming every part that this driver cannot honour. */
export function containerOf(template: ActorTemplate, driver: string): Container {
  const [container] = template.containers;
  return soleContainer(template, driver, [
    container?.image === "" && "a container with no image",
    container?.resources?.limits.length && "a container's resources (it enforces the template's)",
    ...unknownCapabilities(container?.securityContext?.capabilities).map(
      (name) => `capability ${name} (Linux has none of that name)`,
    ),
    ...(container?.volumeMounts ?? []).map(
      ({ mountPath }) => RESERVED_PATH.test(mountPath) && `mount_path ${mountPath} (the sandbox needs it)`,
    ),
  ]);
}
