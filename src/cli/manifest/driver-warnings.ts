import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { parseImageReference } from "../../agent/drivers/oci/image-reference.js";
import { ociFaults } from "../../agent/drivers/oci/template.js";
import { processFaults } from "../../agent/drivers/process/template.js";
import { fatal, type TemplateFault } from "../../agent/drivers/template-faults.js";
import type { Complain } from "./decode.js";

/** Warns of every part that the built-in driver of the template's class would ignore, or fail on. */
export function warnOfDriverFaults(template: ActorTemplate, warn: Complain): void {
  // Such a template is for workers that have no agent, where no driver reads it.
  if (template.containers.length === 0) return;
  const driver = template.sandboxConfig?.sandboxClass ?? "";
  for (const { path, advice, fatalPart } of faultsUnder(driver, template))
    warn(
      path,
      `${fatalPart ? "will fail the start under" : "is ignored by"} the ${driver} driver: ${advice}`,
    );
}

function faultsUnder(driver: string, template: ActorTemplate): TemplateFault[] {
  if (driver === "process") return processFaults(template);
  if (driver === "gvisor" || driver === "runc")
    return [...imageFaults(template), ...ociFaults(template, driver)];
  return [];
}

function imageFaults({ containers }: ActorTemplate): TemplateFault[] {
  return containers.flatMap(({ image }, index) => {
    try {
      if (image) parseImageReference(image);
      return [];
    } catch (error) {
      const advice = image.startsWith("ko://")
        ? "this names source code; run the manifest through 'ko resolve', or name the built image"
        : (error as Error).message;
      return fatal(["containers", index, "image"], "image", advice);
    }
  });
}
