import { expect, test } from "vitest";
import { ociFaults } from "../../src/agent/drivers/oci/template.js";
import { processFaults } from "../../src/agent/drivers/process/template.js";
import type { TemplateFault } from "../../src/agent/drivers/template-faults.js";
import { ActorTemplateSchema, create, SnapshotFidelity } from "../../src/index.js";

const template = create(ActorTemplateSchema, {
  containers: [
    {
      image: "oci:app",
      env: [{ name: "FINE" }, { name: "PORT" }],
      resources: { limits: [{ name: "cpu", quantity: "1" }] },
      securityContext: { capabilities: { add: ["NO_SUCH"] } },
      volumeMounts: [{ mountPath: "/process" }, { mountPath: "/proc/x" }],
    },
  ],
  volumes: [
    { name: "fine", durableDir: {} },
    { name: "other", image: {} },
  ],
  resources: { limits: [{ name: "cpu", quantity: "2" }] },
  snapshotConfig: { preferredFidelity: SnapshotFidelity.MEMORY },
});

const summary = (faults: TemplateFault[]) =>
  faults.map(({ path, fatalPart }) => `${fatalPart ? "fatal" : "ignored"} ${path.join(".")}`);

test("the OCI drivers name each part that they cannot honour, and only gVisor keeps memory", () => {
  const both = [
    "ignored containers.0.resources",
    "fatal containers.0.securityContext.capabilities",
    "fatal containers.0.volumeMounts.1.mountPath",
    "fatal volumes.1",
  ];
  expect(summary(ociFaults(template, "gvisor"))).toEqual(both);
  expect(summary(ociFaults(template, "runc"))).toEqual([...both, "ignored snapshotConfig.preferredFidelity"]);
});

test("the process driver names each part that it cannot honour", () => {
  expect(summary(processFaults(template))).toEqual([
    "fatal containers.0.command",
    "ignored containers.0.image",
    "ignored containers.0.resources",
    "fatal containers.0.securityContext",
    "fatal containers.0.env.1",
    "ignored resources",
    "fatal volumes.1",
    "ignored snapshotConfig.preferredFidelity",
  ]);
});
