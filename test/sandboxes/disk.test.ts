import { expect } from "vitest";
import { resources } from "../support/driver.js";
import { gpus } from "../support/quotas.js";
import { CLASSES, test } from "./support.js";

const MIB = 2 ** 20;
const write = (mebibytes: number, path: string) => `head -c ${mebibytes * MIB} /dev/urandom >${path}`;
/** Writes up to 300 MiB to its standard output. */
const TRICKLE = `for i in $(seq 300); do head -c ${MIB} /dev/zero; sleep 0.02; done`;

async function usage({ client }) {
  const [{ use, error }] = (await client.usage.measureActors({ atespace: "default", names: ["a"] })).actors;
  expect(error).toBe("");
  return use;
}

const diskMebibytes = (berth) => expect.poll(async () => Math.round((await usage(berth)).diskBytes / MIB));

test.for(CLASSES)(
  "under %s, an actor is measured, stopped at its disk limit, and cleaned up after a recovery",
  { timeout: 180_000 },
  async (driver, { berth, host }) => {
    host.buildImage("root", { user: "root" });
    const agent = await host.agent("w", driver);
    const template = { interactive: true, diskLimit: "10Mi", resources: resources({ cpu: "500m" }) };
    await host.running("a", driver, { image: "oci:root", wakeupProbe: undefined }, template);
    await host.exec("a", [write(1, "/one"), write(2, "/var/data/two"), write(4, "/tmp/four")].join(";"));
    await diskMebibytes(berth).toBe(7);

    // The snapshot's memory is larger than the limit, and is no part of it.
    await berth.suspend("a");
    await berth.resume("a");
    await diskMebibytes(berth).toBe(7);
    // Nor are the tools that the next agent replaces under it.
    await agent.kill("SIGKILL");
    await host.agent("w", driver);
    await diskMebibytes(berth).toBe(7);

    const before = await usage(berth);
    await host.run(`exec a --detach -- dd if=/dev/zero of=/dev/null bs=100M`);
    await expect
      .poll(async () => (await usage(berth)).memoryBytes)
      .toBeGreaterThan(before.memoryBytes + 80 * MIB);
    await expect
      .poll(async () => (await usage(berth)).cpuCores)
      .toSatisfy((cores) => cores > 0.05 && cores < 0.7);
    expect(await host.run("top actors")).toMatch(/^0 NAME.*\na +\d+m +\d{3}Mi +7Mi +w\n$/);

    await host.exec("a", `killall dd; rm /tmp/four; (${TRICKLE}) >/big`);
    expect(await host.crashOf("a")).toMatch(/^DiskLimitExceeded: its files take \d+Mi, .* limit is 10Mi/);
    expect(await host.run("recover actor a")).toMatch(/^0 .*as the crash left them/s);
    expect(await host.exec("a", "rm /big && cat /one /var/data/two | wc -c")).toBe(`0 ${3 * MIB}`);
    await diskMebibytes(berth).toBe(3);

    // A file takes disk for as long as it is open, with or without a name.
    await host.exec("a", `exec >/hidden; rm /hidden; ${TRICKLE}`);
    expect(await host.crashOf("a")).toMatch(/^DiskLimitExceeded/);
    await host.expectNothingLeft();
  },
);

test("an actor whose workload fills its volume at every start is cleaned up under another template", async ({
  berth,
  host,
}) => {
  await host.agent("w", "runc");
  const limited = { diskLimit: "4Mi" };
  const filler = { command: ["sh", "-c", `(${TRICKLE}) >>/var/data/big`] };
  expect(await host.failedStart("a", "runc", filler, limited)).toMatch(/^DiskLimitExceeded/);
  await host.actor("shell", "runc", { wakeupProbe: undefined }, { ...limited, interactive: true });
  await host.run("recover actor a");
  expect(await host.run("set actor a --template shell")).toMatch(/^0 /);
  expect(await host.exec("a", "rm /var/data/big")).toBe("0");
  await diskMebibytes(berth).toBe(0);
});

test.for([...CLASSES, "process"])(
  "the %s driver refuses a named resource",
  async (driver, { berth, host }) => {
    await host.agent("w", driver);
    // No flag of the agent offers one, and the agent undoes another caller's registration at its next heartbeat.
    await host.actor("a", driver, { command: ["true"] }, { resources: gpus(1) });
    const { defaultRuntime } = (await berth.getWorker("w")).status!;
    await expect
      .poll(async () => {
        const capacity = { actors: 1, resources: gpus(1) };
        await berth.client.workerService.registerWorker({ worker: { name: "w" }, capacity, defaultRuntime });
        return berth.resume("a").catch(String);
      })
      .toContain("cannot honour the resource nvidia.com/gpu");
    expect(await host.crashOf("a")).toMatch(/^TemplateUnsupported/);
  },
);
