import { writeFileSync } from "node:fs";
import { expect } from "vitest";
import { test } from "./support.js";

const CONTAINER = `name: app, image: "oci:counter", volumeMounts: [{name: data, mountPath: /var/data}]`;
const PROBE = "{httpGet: {path: /ready, port: 8080}}";

const FORMS = {
  "the custom resource": `apiVersion: ate.dev/v1alpha1
kind: ActorTemplate
metadata: {name: till, namespace: default}
spec:
  pauseImage: example.com/pause:1
  containers: [{${CONTAINER}, readyz: ${PROBE}, resources: {limits: {memory: 256Mi}}}]
  volumes: [{name: data, durableDir: {}}]
  snapshotsConfig: {location: "gs://shop/till/", onPause: Full, onCommit: Full}`,
  "the revision that Berth follows": `metadata: {name: till}
containers: [{${CONTAINER}, wakeupProbe: ${PROBE}}]
volumes: [{name: data, durableDir: {}}]
snapshotConfig: {storageLocation: "gs://shop/till/", goldenSnapshotConfig: {mode: GOLDEN_SNAPSHOT_MODE_ENABLED}}
sandboxConfig: {sandboxClass: gvisor, configName: default}`,
  "1.0": `metadata: {name: till}
containers: [{${CONTAINER}, wakeupProbe: ${PROBE}}]
volumes: [{name: data, durableDir: {}}]
resources: {limits: {cpuMillicores: 1000, memoryBytes: 268435456}}`,
};

test.for(Object.entries(FORMS))(
  "a template in the form of %s runs under gVisor, and keeps its memory and files",
  async ([, manifest], { berth, host }) => {
    await host.agent("w", "gvisor");
    writeFileSync(host.path("till.yaml"), manifest);
    const create = host.cli(["create", "template", "-f", host.path("till.yaml")]);
    expect(await create.exited, create.output()).toBe(0);
    expect(create.output()).not.toContain("will fail");

    await berth.actor("a", { template: "till" });
    await berth.resume("a");
    expect(await host.count("a")).toBe(1);
    await host.inside("a", "echo kept > /var/data/note");
    await berth.suspend("a");
    await berth.resume("a");
    expect(await host.count("a")).toBe(2);
    expect(await host.inside("a", "cat /var/data/note")).toBe("kept");
  },
);
