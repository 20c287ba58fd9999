import { InvalidArgumentError, Option } from "commander";
import { REGISTRY } from "../agent/drivers/oci/image-reference.js";
import { directoryPath } from "./flags.js";
import { REPEATABLE } from "./usage.js";

export interface ImageFlags {
  readonly imageDir?: string;
  readonly insecureRegistry?: string[];
}

/** Where an agent lets images come from, besides registries that have TLS. */
export function imageOptions(): Option[] {
  return [
    new Option(
      "--image-dir <directory>",
      "The directory of the OCI layouts that templates may name as oci:PATH.",
    ).argParser(directoryPath),
    new Option(
      "--insecure-registry <hosts>",
      `Registries, as HOST:PORT, that may use plain HTTP or any certificate. ${REPEATABLE}`,
    ).argParser(registries),
  ];
}

function registries(text: string, earlier: string[] = []): string[] {
  const hosts = text.split(",").map((host) => host.trim());
  if (hosts.every((host) => REGISTRY.test(host))) return [...earlier, ...hosts];
  throw new InvalidArgumentError("Give hosts as images name them, with no scheme, such as 127.0.0.1:5000.");
}
