import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { isDeepStrictEqual } from "node:util";
import { expect, onTestFinished } from "vitest";
import { ActorState, type Driver, reasonOf } from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { idleSandbox, startMemoryAgent } from "./memory-agent.js";

/** An agent whose sandboxes are the ids in `running`, which it adopts at its start. */
function memoryAgent(server: string, { sandboxClass = "gvisor", running = new Set<string>() } = {}) {
  const sandbox = (id: string) => idleSandbox({ stop: async () => void running.delete(id) });
  const driver: Partial<Driver> = {
    runtime: { sandboxClass },
    recover: async () => new Map([...running].map((id) => [id, sandbox(id)])),
    start: async ({ id }) => (running.add(id), sandbox(id)),
  };
  const agent = startMemoryAgent(server, driver, { actors: 2 });
  return { ...agent, running, ended: agent.ended.catch(reasonOf) };
}

test("an agent undoes another caller's registration, but does not fight it for ever", async ({ berth }) => {
  await berth.restart({ workerGraceMs: 1800 });
  const agent = memoryAgent(berth.grpcAddress);
  await agent.registered();
  const status = async () => (await berth.getWorker("w1")).status!;
  const own = await status();
  const gaveUp = () => agent.lines.some((line) => line.includes("another caller keeps changing"));
  const isRight = async () => isDeepStrictEqual((await status()).capacity, own.capacity);
  let corrections = 0;
  // A new stream starts the count again, which a slow machine may bring about.
  for (; corrections < 20; corrections++) {
    await berth.register("w1", corrections % 2 ? { actors: 2, cpu: "1" } : { actors: 9 });
    await expect.poll(async () => gaveUp() || (await isRight())).toBe(true);
    if (gaveUp()) break;
  }
  expect(corrections).toBeGreaterThanOrEqual(3);
  expect(gaveUp()).toBe(true);
});

async function runActor(berth: Berth) {
  await berth.runnableTemplate();
  await berth.runningActor("a1");
}

/** A relay whose open connections can go silent, as they do when a host freezes. */
async function relayTo(address: string) {
  const pairs: [Socket, Socket][] = [];
  const server = createServer((near) => {
    const far = connect(Number(address.split(":")[1]), "127.0.0.1");
    pairs.push([near.on("error", () => far.destroy()), far.on("error", () => near.destroy())]);
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of pairs.flat()) socket.destroy();
  });
  const silence = () => pairs.flat().forEach((socket) => socket.unpipe().resume());
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, pairs, silence };
}

test("a silent connection is closed, and the actor runs on over a new one", async ({ berth }) => {
  await berth.restart({ workerGraceMs: 3000 });
  const relay = await relayTo(berth.grpcAddress);
  const agent = memoryAgent(relay.address);
  await agent.registered();
  await runActor(berth);
  const before = [...agent.running];

  relay.silence();
  await agent.registered(2);
  await expect.poll(() => relay.pairs[0][0].destroyed).toBe(true);
  expect((await berth.getActor("a1")).status!.state).toBe(ActorState.RUNNING);
  expect([...agent.running]).toEqual(before);
});

test("a newer agent replaces the older, adopts what belongs, and stops the rest", async ({ berth }) => {
  const older = memoryAgent(berth.grpcAddress);
  await older.registered();
  await runActor(berth);
  const newer = memoryAgent(berth.grpcAddress, { running: new Set([...older.running, "stray"]) });
  expect(await older.ended).toBe("AGENT_REPLACED");
  expect(older.running.size).toBe(1);
  await expect.poll(() => newer.running).toEqual(older.running);
  expect((await berth.getActor("a1")).status!.state).toBe(ActorState.RUNNING);
});

test("an agent of another class ends without disturbing the rightful one", async ({ berth }) => {
  await memoryAgent(berth.grpcAddress).registered();
  await runActor(berth);
  const before = await berth.getWorker("w1");
  expect(await memoryAgent(berth.grpcAddress, { sandboxClass: "runc" }).ended).toBe("SANDBOX_CLASS_MISMATCH");
  expect(await berth.getWorker("w1")).toEqual(before);
});

test("when its worker is deleted, an agent stops its sandboxes and waits for a new one", async ({
  berth,
}) => {
  const agent = memoryAgent(berth.grpcAddress);
  await agent.registered();
  await runActor(berth);
  expect(agent.running.size).toBe(1);
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  await expect.poll(() => agent.lines).toContain("waiting for worker w1 to be created");
  expect(agent.running.size).toBe(0);
  await berth.worker("w1");
  await agent.registered(2);
});
