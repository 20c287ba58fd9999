import type { Resources } from "../../../../gen/ateapi/common_pb.js";
import type { ActorTemplate, Container } from "../../../../gen/ateapi/template_pb.js";
import { actorSize, CPU_AND_MEMORY } from "../../../model/size.js";
import {
  keptFidelity,
  noConfigName,
  noDevice,
  noStorageLocation,
  oneContainer,
  onlyDurableDir,
} from "../template-checks.js";
import {
  type Check,
  fatal,
  ignored,
  soleContainer,
  type TemplateFault,
  templateFaults,
} from "../template-faults.js";
import { unknownCapabilities } from "./capabilities.js";

const RESERVED_PATH = /^\/(proc|sys|dev|\.berth|etc\/hosts)(\/|$)/;
const ENFORCED = { hostnames: "honoured", ports: { all: {}, numbers: "honoured" } } as const;
const ENFORCED_HTTP = {
  ...ENFORCED,
  effects: {
    // The server refuses an actorJwt.
    replaceHeaders: { header: "honoured", prefix: "honoured", credentialUri: "honoured", actorJwt: "unused" },
  },
} as const;

/** The template's one container. Throws, naming every part that keeps this driver from running it. */
export function containerOf(template: ActorTemplate, driver: string): Container {
  return soleContainer(template, driver, ociFaults(template, driver));
}

/** Says what the gvisor and runc drivers do with each field of a template. */
export function ociFaults(template: ActorTemplate, driver: string): TemplateFault[] {
  return templateFaults(template, {
    $check: oneContainer,
    metadata: "unused",
    workerSelector: "unused",
    tolerations: "unused",
    egressRules: { http: ENFORCED_HTTP, https: ENFORCED_HTTP, tlsPassthrough: ENFORCED, tcp: ENFORCED },
    idleSuspendSeconds: "unused",
    ttlSeconds: "unused",
    diskLimit: "honoured",
    interactive: "honoured",
    sudo: "honoured",
    status: "unused",
    containers: {
      name: "unused",
      image: (image, path) =>
        !image && fatal(path, "a container with no image", "it needs an image; name one"),
      command: "honoured",
      args: "honoured",
      env: { name: "honoured", value: "honoured" },
      wakeupProbe: { httpGet: { path: "honoured", port: "honoured" }, timeoutSeconds: "honoured" },
      resources: { $check: coveredBy(template.resources), limits: "unsupported" },
      securityContext: {
        capabilities: {
          $check: (capabilities, path) =>
            unknownCapabilities(capabilities).map((name) =>
              fatal(path, `capability ${name}`, `Linux has no ${name}; correct the name, or remove it`),
            ),
          add: "honoured",
          drop: "honoured",
        },
      },
      volumeMounts: {
        name: "honoured",
        mountPath: (mountPath, path) =>
          RESERVED_PATH.test(mountPath) &&
          fatal(path, `mount_path ${mountPath}`, "the sandbox needs that path; mount the volume elsewhere"),
      },
    },
    resources: { limits: { name: noDevice, quantity: "honoured" } },
    volumes: {
      $check: onlyDurableDir,
      name: "honoured",
      durableDir: {},
      externalVolumeTemplate: "unsupported",
      systemInfo: "unsupported",
      image: "unsupported",
    },
    snapshotConfig: {
      storageLocation: noStorageLocation,
      preferredFidelity: keptFidelity({ keepsMemory: driver === "gvisor", keepsRoot: template.interactive }),
      goldenSnapshotConfig: "unused",
      intervalSeconds: "unused",
    },
    sandboxConfig: { sandboxClass: "unused", configName: noConfigName },
  });
}

/**
 * Checks a container's limits. Only the template's are enforced, which also honours a container's limit that is no
 * lower. Where the template has no limit at all, the start fails, since the workload could take the whole worker.
 */
function coveredBy(templateResources: Resources | undefined): Check<Resources> {
  return (resources, path) => {
    const [enforced, asked] = [actorSize(templateResources), actorSize(resources)];
    return CPU_AND_MEMORY.filter((name) => asked[name] > 0n).flatMap((name) => {
      const advice = `only the template's ${name} limit is enforced; move this one to the template's resources`;
      if (enforced[name] === 0n) return fatal(path, "a container's resources", advice);
      return enforced[name] > asked[name] ? ignored(path, advice) : [];
    });
  };
}
