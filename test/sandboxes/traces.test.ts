import { expect } from "vitest";
import { ref } from "../support/driver.js";
import { serve } from "../support/serve.js";
import { from, startCollector } from "../tracing/collector.js";
import { addRealImage, NODE } from "./real-images.js";
import { test } from "./support.js";

test(
  "a wake on a new gVisor worker shows its restore, pull and probe",
  { timeout: 180_000 },
  async ({ berth, database, host }) => {
    const collector = await startCollector();
    addRealImage(host.images, "node");
    await host.agent("w1", "gvisor");
    await host.running("a", "gvisor", NODE);
    await berth.suspend("a");
    await berth.client.capacity.cordonWorker({ worker: { name: "w1" } });
    // The fixture's server runs in this process, which does not trace.
    await berth.stop();
    const server = await serve(database.location, [], collector.env);
    const agent = await host.agent("w2", "gvisor", { ...collector.env, BERTH_SERVER: server.grpcAddress });

    await server.client.access.enterActor({ actor: ref("a") }, { headers: from() });
    for (const each of [agent, server]) expect(await each.kill("SIGTERM")).toBe(0);
    expect(collector.tree()).toEqual([
      "berth-server: berth.v1.AccessService/EnterActor",
      "  berth-server: commit resume",
      "    berth-agent: start sandbox",
      "      berth-agent: probe",
      "      berth-agent: pull image",
      "      berth-agent: restore snapshot",
      "      berth-agent: run container",
    ]);
  },
);
