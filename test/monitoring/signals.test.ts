import { create } from "@bufbuild/protobuf";
import { collectDefaultMetrics, Registry } from "prom-client";
import { expect } from "vitest";
import { OperationSchema } from "../../gen/berth/store/v1/store_pb.js";
import { OPERATIONS } from "../../src/domain/actors/tables.js";
import { SandboxPhase } from "../../src/index.js";
import { test } from "../store/support.js";
import { startBerth } from "../support/berth.js";
import { BRISK } from "../support/capacity.js";
import { ref } from "../support/driver.js";
import { outcome } from "../support/refusals.js";
import { ALERTS, namesIn } from "./queries.js";

const GVISOR = { ate_sandbox_class: "gvisor" };
const reading = (berth, name, labels?) => async () => (await berth.metrics()).value(name, labels);

test("what an alert takes the increase of is there at zero, after a restart too", async ({ berth }) => {
  await berth.template();
  await berth.restart();
  const scrape = await berth.metrics();
  const counted = ALERTS.flatMap(({ expr }) => expr.match(/(?<=increase\().*?\[/g) ?? []);
  expect(counted).not.toEqual([]);
  for (const selector of counted) {
    const [{ metric, equal }] = namesIn(selector).selectors;
    expect(scrape.value(metric, equal), selector).toBe(0);
  }
});

test("a worker counts as drifted until its agent agrees with the ledger again", async ({ berth }) => {
  await berth.restart(BRISK);
  const agent = await berth.agent("w1");
  const drifted = reading(berth, "berth_workers_drifted", GVISOR);
  expect(await drifted()).toBe(0);
  agent.sandboxes.set("stray", {});
  for (let beat = 0; beat < 3; beat++) agent.send({ case: "heartbeat", value: { sandboxIds: ["stray"] } });
  await expect.poll(drifted).toBe(1);
  agent.sandboxes.clear();
  await expect.poll(drifted).toBe(0);
});

test("an operation counts as expired if its deadline ends it, and not if its agent does", async ({
  berth,
}) => {
  const script = { RUNNING: { phase: SandboxPhase.FAILED, reason: "ProbeFailed" } };
  const agent = await berth.agent("w1", { script });
  await berth.runnableTemplate();
  const expired = reading(berth, "berth_operations_expired_total", GVISOR);
  expect(await outcome(berth.runningActor("fails"))).toBe("OPERATION_FAILED");
  expect(await expired()).toBe(0);

  await berth.restartInPlace({ ...BRISK, operationTimeoutMs: 100 });
  agent.hold();
  await agent.attach();
  expect(await outcome(berth.runningActor("hangs"))).toBe("OPERATION_FAILED");
  expect(await expired()).toBe(1);
  expect(await reading(berth, "berth_operations_overdue")()).toBe(0);
});

test("an operation that cannot be ended counts as overdue, and one that has time left does not", async ({
  open,
  database,
}) => {
  // Neither has an actor, so ending one meets a bug.
  const { run } = await open();
  await run((ledger) => {
    ledger.put(OPERATIONS, create(OperationSchema, { actor: ref("stuck"), dueMs: 1 }));
    ledger.put(OPERATIONS, create(OperationSchema, { actor: ref("early"), dueMs: 3_600_000 }));
  });
  const berth = await startBerth({ db: database.location, ...BRISK });
  await expect.poll(reading(berth, "berth_operations_overdue")).toBe(1);
  expect(await reading(berth, "berth_operations_in_flight")()).toBe(2);
});

test("the store counts as failing from a refused write until one succeeds", async ({ berth, database }) => {
  const failing = reading(berth, "berth_store_failing");
  expect(await failing()).toBe(0);
  await database.whileFailing(async () => {
    expect(await outcome(berth.worker("w1"))).toBe("STORE_UNAVAILABLE");
    expect(await failing()).toBe(1);
  });
  await expect.poll(failing).toBe(0);
});

test("the process's metrics are those that prom-client gives by default", async ({ berth }) => {
  const register = new Registry();
  collectDefaultMetrics({ register });
  const typesIn = (text: string) => text.match(/^# TYPE (process_|nodejs_(?!active_)).*/gm);
  const seconds = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
  await berth.metrics();
  const [before, scrape, after] = [seconds(), await berth.metrics(), seconds()];
  expect(typesIn(scrape.text)).toEqual(typesIn(await register.metrics()));
  expect(scrape.value("process_cpu_seconds_total")).toSatisfy((value) => value >= before && value <= after);
});
