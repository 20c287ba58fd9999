import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";
import { isTracing, startTracing } from "../../src/tracing/tracing.js";
import { test, WORKLOAD } from "../agent/support.js";
import { callerOf } from "../gateway/support.js";
import { serve } from "../support/serve.js";
import { from, startCollector } from "./collector.js";

/** Makes each process that is given `env` add the scripts that it has loaded to a list, as it exits. */
function listScripts(directory: string) {
  const file = join(directory, "scripts.txt");
  const preload = `
    import { appendFileSync } from "node:fs";
    import { Session } from "node:inspector";
    process.on("exit", () => {
      const [session, urls] = [new Session(), []];
      session.connect();
      session.on("Debugger.scriptParsed", ({ params }) => urls.push(params.url)).post("Debugger.enable");
      session.disconnect();
      appendFileSync(${JSON.stringify(file)}, urls.join(" "));
    });`;
  return {
    env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(preload)}` },
    loaded: () => readFileSync(file, "utf8"),
  };
}

test("a server, an agent and a gateway that do not trace load nothing of OpenTelemetry", async ({ host }) => {
  const { env, loaded } = listScripts(host.directory);
  const server = await serve(join(host.directory, "berth.db"), [], env);
  const client = { ...env, BERTH_SERVER: server.grpcAddress };
  const agent = host.spawnAgent("w1", { ...client, BERTH_CREATE: "1" });
  const gateway = host.spawn(["gateway", "--gateway-listen", "127.0.0.1:0"], client);
  await server.runnableTemplate("web", {
    sandboxConfig: { sandboxClass: "process" },
    containers: [{ name: "app", ...WORKLOAD }],
  });
  await server.actor("a");
  await expect.poll(agent.output).toContain("registered");
  await expect.poll(gateway.output).toContain("gateway listening");
  const caller = callerOf(/"gateway":"(.*?)"/.exec(gateway.output())![1]);
  expect(
    (await caller.seen({ "ate-target-actor": "default/a", "berth-port": "8080", ...from() })).headers,
  ).toMatchObject(from());
  for (const each of [gateway, agent, server]) expect(await each.kill("SIGTERM")).toBe(0);

  const scripts = loaded();
  for (const own of ["supervision.js", "sandbox-runner.js", "forwarder.js", "@grpc/grpc-js"])
    expect(scripts).toContain(own);
  expect(scripts).not.toMatch(/@opentelemetry|tracing\/sdk/);
});

test("with an endpoint, a server loads the SDK, and has sent its spans when it exits", async ({ host }) => {
  const collector = await startCollector();
  const { env, loaded } = listScripts(host.directory);
  const server = await serve(join(host.directory, "berth.db"), [], { ...collector.env, ...env });
  await server.atespace("a");
  expect(await server.kill("SIGTERM")).toBe(0);
  expect(loaded()).toContain("@opentelemetry/api");
  expect(collector.requests).not.toEqual([]);
  expect(server.logs.filter(({ level }) => level === "warn")).toEqual([]);
});

test.for([
  ["OTEL_SDK_DISABLED", "true", undefined],
  ["OTEL_TRACES_EXPORTER", "none", undefined],
  ["OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"],
  ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "127.0.0.1", "must be a URL"],
] as const)("%s=%s keeps tracing off, although there is an endpoint", async ([variable, value, warning]) => {
  const { env } = await startCollector();
  for (const [name, text] of Object.entries({ ...env, [variable]: value })) vi.stubEnv(name, text);
  const warnings: string[] = [];
  await startTracing("berth-server", { warn: (line) => warnings.push(line) });
  expect(isTracing()).toBe(false);
  expect(warnings).toEqual(warning ? [expect.stringContaining(warning)] : []);
});

test("a collector that never answers holds up no call and no exit, and the spans for it do not pile up", async ({
  host,
}) => {
  const collector = await startCollector(0);
  const hour = "3600000";
  const env = {
    ...collector.env,
    OTEL_EXPORTER_OTLP_TIMEOUT: hour,
    OTEL_BSP_EXPORT_TIMEOUT: hour,
    OTEL_BSP_MAX_QUEUE_SIZE: "4",
  };
  const server = await serve(join(host.directory, "berth.db"), [], env);
  const gateway = host.spawn(["gateway", "--gateway-listen", "127.0.0.1:0"], {
    ...env,
    BERTH_SERVER: server.grpcAddress,
  });
  await expect.poll(gateway.output).toContain("gateway listening");
  const caller = callerOf(/"gateway":"(.*?)"/.exec(gateway.output())![1]);
  for (let calls = 0; calls < 30; calls++)
    expect((await caller.call("/", { "ate-target-actor": "default/absent", ...from() })).status).toBe(404);
  expect(await Promise.all([gateway.kill("SIGTERM"), server.kill("SIGTERM")])).toEqual([0, 0]);
  // For each process, the batch that hangs and one full queue.
  expect(collector.spans()).toHaveLength(2 * (4 + 4));
});

test("a collector that refuses spans is logged once", async ({ host }) => {
  const collector = await startCollector(400);
  const server = await serve(join(host.directory, "berth.db"), [], {
    ...collector.env,
    OTEL_BSP_MAX_EXPORT_BATCH_SIZE: "1",
  });
  for (const name of ["a", "b"]) await server.atespace(name);
  await expect.poll(() => collector.requests).toHaveLength(4);
  expect(await server.kill("SIGTERM")).toBe(0);
  expect(server.logs.filter(({ level }) => level === "warn")).toMatchObject([
    { msg: expect.stringContaining("spans were dropped") },
  ]);
});
