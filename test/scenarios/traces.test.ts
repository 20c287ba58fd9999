import { expect, onTestFinished } from "vitest";
import { Host, WORKLOAD } from "../agent/support.js";
import { callerOf, TO_A } from "../gateway/support.js";
import { test } from "../support/berth.js";
import { readyIs } from "../support/capacity.js";
import { ref } from "../support/driver.js";
import { serve } from "../support/serve.js";
import { from, startCollector, TRACE } from "../tracing/collector.js";

const SECRET = "hunter2-of-the-tenant";
const [SUSPEND, QUEUED, UNSAMPLED, FAILED] = ["a", "b", "c", "d"].map((digit) => digit.repeat(32));

test("a caller's trace runs through the gateway, the server, the commit and the agent", async ({
  database,
}) => {
  const collector = await startCollector();
  // No batch is due before the processes stop, so every span here is one that was flushed at exit.
  const env = {
    ...collector.env,
    OTEL_BSP_SCHEDULE_DELAY: "3600000",
    OTEL_EXPORTER_OTLP_HEADERS: "x-key=k1",
  };
  const server = await serve(database.location, [], env);
  // On PostgreSQL the agent is attached to another replica than the one that takes the calls.
  const agentsServer = database.location.startsWith("postgres")
    ? await serve(database.location, [], env)
    : server;
  const host = new Host(server);
  onTestFinished(() => host.close());
  const agent = host.spawnAgent("w1", {
    ...env,
    BERTH_CREATE: "1",
    BERTH_ACTORS: "1",
    BERTH_SERVER: agentsServer.grpcAddress,
  });
  const gateway = host.spawn(["gateway", "--gateway-listen", "127.0.0.1:0"], {
    ...env,
    OTEL_SERVICE_NAME: "edge",
  });
  await expect.poll(agent.output).toContain("registered");
  await expect.poll(gateway.output).toContain("gateway listening");
  const caller = callerOf(/"gateway":"(.*?)"/.exec(gateway.output())![1]);
  const variables = [{ name: "KEY", value: SECRET }];
  await host.actor("a", { ...WORKLOAD, env: variables });
  await host.actor("b", {
    command: ["sh", "-c", "echo $KEY; exit 1"],
    env: variables,
    wakeupProbe: WORKLOAD.wakeupProbe,
  });

  await server.control.resumeActor({ actor: ref("a") }, { headers: from(UNSAMPLED, "00") });
  const overHttp = { "content-type": "application/json", ...from(SUSPEND) };
  const body = JSON.stringify({ actor: ref("a") });
  await server.fetch("/ateapi.Control/SuspendActor", { method: "POST", headers: overHttp, body });
  const woken = await caller.call(`/?token=${SECRET}`, {
    ...TO_A,
    ...from(),
    authorization: `Bearer ${SECRET}`,
  });
  expect(woken.status).toBe(200);
  expect((await caller.seen({ ...TO_A, traceparent: "nonsense" })).headers.traceparent).toMatch(
    /^00-\w{32}-/,
  );
  await caller.call("/", { ...TO_A, "ate-target-actor": "default/absent", ...from(FAILED) });
  const queued = server.control.resumeActor({ actor: ref("b"), queueSeconds: 60 }, { headers: from(QUEUED) });
  await readyIs(server, "b", "FALSE Waiting");
  await Promise.all([server.suspend("a"), expect(queued).rejects.toThrow(SECRET)]);
  for (const each of [gateway, agent, agentsServer, server]) expect(await each.kill("SIGTERM")).toBe(0);

  expect(collector.tree()).toEqual([
    "edge: gateway GET",
    "  edge: berth.v1.AccessService/EnterActor",
    "    berth-server: berth.v1.AccessService/EnterActor",
    "      berth-server: commit resume",
    "        berth-agent: start sandbox",
    "          berth-agent: probe",
    "          berth-agent: restore snapshot",
  ]);
  expect(collector.spans()).toHaveLength(collector.tree().length);
  const entry = collector.spans().find(({ name }) => name === "gateway GET")!;
  expect(entry.attributes).toMatchObject({ "berth.actor": "default/a" });
  expect(JSON.parse(woken.body).headers.traceparent).toBe(`00-${TRACE}-${entry.id}-01`);
  expect(collector.tree(SUSPEND)).toEqual([
    "berth-server: ateapi.Control/SuspendActor",
    "  berth-server: commit suspend",
    "    berth-agent: save sandbox",
  ]);
  expect(collector.tree(QUEUED).slice(0, 3)).toEqual([
    "berth-server: ateapi.Control/ResumeActor ! OPERATION_FAILED",
    "  berth-server: commit resume",
    "    berth-agent: start sandbox ! Exited",
  ]);
  expect(collector.tree(FAILED)[0]).toBe("edge: gateway GET ! 404");
  expect(collector.spans(UNSAMPLED)).toEqual([]);
  for (const request of collector.requests) {
    expect(request).toMatchObject({ path: "/v1/traces", headers: { "x-key": "k1" } });
    expect(request.body.includes(SECRET)).toBe(false);
  }
});
