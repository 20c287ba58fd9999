import { expect } from "vitest";
import type { Resources } from "../../gen/ateapi/common_pb.js";
import { reasonOf } from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { ref, resources } from "../support/driver.js";
import { idleSandbox, startMemoryAgent } from "./memory-agent.js";

const sizeOf = (size?: Resources) => size?.limits.map(({ quantity }) => quantity).join(" ");

/** Runs `a1`, at 1 cpu and 2Gi, under a driver that notes each resize and holds it until it is answered. */
async function resizableActor(berth: Berth) {
  const order: string[] = [];
  const calls: { resolve: () => void; reject: (error: Error) => void; signal: AbortSignal }[] = [];
  const booked = async () => sizeOf((await berth.assignments("w1"))[0].resources);
  const sandbox = idleSandbox({
    stop: async () => void order.push("driver stopped"),
    resize: async (size, { signal }) => {
      order.push(`booked ${await booked()}`, `driver told ${sizeOf(size)}`);
      await new Promise<void>((resolve, reject) => calls.push({ resolve, reject, signal }));
      order.push(`booked ${await booked()}`, "driver done");
    },
  });
  const capacity = { actors: 2, resources: resources({ cpu: "4", memory: "8Gi" }) };
  const { client, lines, registered } = startMemoryAgent(
    berth.grpcAddress,
    { start: async () => sandbox },
    capacity,
  );
  await registered();
  await berth.runnableTemplate("web", { resources: resources({ cpu: "1", memory: "2Gi" }) });
  await berth.runningActor("a1");
  return {
    order,
    calls,
    booked,
    lines,
    client,
    resize: (size: { cpu?: string; memory?: string }) =>
      berth.client.capacity
        .resizeActor({ actor: ref("a1"), resources: resources(size) })
        .then(() => "resized", reasonOf),
    call: async (number: number) => {
      await expect.poll(() => calls.length, { timeout: 10_000 }).toBe(number);
      return calls[number - 1];
    },
  };
}

test.for([
  { name: "growth is booked before the driver is told", size: { cpu: "2" }, held: "2 2Gi", told: "2 2Gi" },
  {
    name: "a shrink is released after the driver is done",
    size: { memory: "1Gi" },
    held: "1 2Gi",
    told: "1 1Gi",
  },
  {
    name: "each resource is ordered on its own",
    size: { cpu: "2", memory: "1Gi" },
    held: "2 2Gi",
    told: "2 1Gi",
  },
])("$name", async ({ size, held, told }, { berth }) => {
  const { order, booked, resize, call } = await resizableActor(berth);
  const resizing = resize(size);
  (await call(1)).resolve();
  order.push(await resizing, `booked ${await booked()}`);
  expect(order).toEqual([
    `booked ${held}`,
    `driver told ${told}`,
    `booked ${held}`,
    "driver done",
    "resized",
    `booked ${told}`,
  ]);
  await berth.checkLedger();
});

test("a resize that the driver rejects holds nothing, even if it gives no reason", async ({ berth }) => {
  const { booked, resize, call } = await resizableActor(berth);
  const resizing = resize({ cpu: "2" });
  (await call(1)).reject("" as never);
  expect(await resizing).toBe("OPERATION_FAILED");
  expect(await booked()).toBe("1 2Gi");
});

test("an answer that found no stream is sent on the next, with no second call", async ({ berth }) => {
  const { calls, booked, lines, client, resize, call } = await resizableActor(berth);
  const resizing = resize({ memory: "1Gi" });
  const held = await call(1);
  const before = lines.length;
  client.close();
  await expect.poll(() => lines.length, { interval: 1 }).toBeGreaterThan(before);
  held.resolve();
  expect(await resizing).toBe("resized");
  expect([calls.length, await booked()]).toEqual([1, "1 1Gi"]);
});

test("a rollback waits for the call that is late, and the booking waits for the rollback", async ({
  berth,
}) => {
  await berth.restart({ operationTimeoutMs: 1500 });
  const { order, calls, booked, resize, call } = await resizableActor(berth);
  const resizing = resize({ cpu: "2" });
  const late = await call(1);
  expect(await resizing).toBe("OPERATION_FAILED");
  await expect.poll(() => late.signal.aborted).toBe(true);
  expect(calls).toHaveLength(1);
  late.resolve();
  (await call(2)).resolve();
  await expect.poll(booked).toBe("1 2Gi");
  expect(order.filter((line) => line.startsWith("booked"))).toEqual(Array(4).fill("booked 2 2Gi"));
  expect(order.filter((line) => line.startsWith("driver"))).toEqual([
    "driver told 2 2Gi",
    "driver done",
    "driver told 1 2Gi",
    "driver done",
  ]);
});
