import { expect, onTestFinished } from "vitest";
import {
  Code,
  ConnectError,
  Control,
  createBerthClient,
  listPages,
  reasonOf,
  SnapshotService,
  violationsOf,
} from "../../src/index.js";
import { test } from "../support/berth.js";
import { names } from "../support/driver.js";
import { standIn } from "./stand-in.js";

test("a refusal is a ConnectError with a reason", async ({ berth }) => {
  await berth.registeredWorker("w1");
  const error = await berth.register("w1", { sandboxClass: "microvm" }).catch((error) => error);
  expect(error).toBeInstanceOf(ConnectError);
  expect([error.code, reasonOf(error), violationsOf(error)]).toEqual([
    Code.FailedPrecondition,
    "SANDBOX_CLASS_MISMATCH",
    [],
  ]);
});

test("invalid input gives each bad field", async ({ berth }) => {
  const error = await berth.worker("W", { pool: "_" }).catch((error) => error);
  expect(violationsOf(error)).toEqual([
    { field: "worker.metadata.name", description: expect.stringContaining("must") },
    { field: "worker.worker_pool", description: expect.stringContaining("must") },
  ]);
});

test("any other error has no reason and no violations", () => {
  expect([reasonOf(new Error("other")), violationsOf(undefined)]).toEqual([undefined, []]);
});

test("listPages follows the tokens to the end", async ({ berth }) => {
  await Promise.all(names("w", 5).map((name) => berth.worker(name)));
  const pages = [];
  for await (const { workers } of listPages(berth.control.listWorkers, { options: { pageSize: 2 } })) {
    pages.push(workers.map(({ metadata }) => metadata?.name));
  }
  expect(pages).toEqual([["w0", "w1"], ["w2", "w3"], ["w4"]]);
});

test("a call has a deadline unless it sets its own", async () => {
  const server = await standIn((router) =>
    router.rpc(Control.method.getWorker, (_, { requestHeader }) => ({
      nodeName: requestHeader.get("grpc-timeout")!,
    })),
  );
  const client = createBerthClient({ server });
  onTestFinished(() => client.close());
  expect((await client.control.getWorker({})).nodeName).toBe("30000m");
  expect((await client.control.getWorker({}, { timeoutMs: 90_000 })).nodeName).toBe("90000m");
});

test("a resume's time in the queue is added to the client's deadline, and not to its own", async () => {
  const server = await standIn((router) =>
    router.rpc(Control.method.resumeActor, (_, { requestHeader }) => ({
      actor: { metadata: { name: requestHeader.get("grpc-timeout") ?? "none" } },
    })),
  );
  async function deadline(queueSeconds, { ofClient = undefined, ofCall = undefined } = {}) {
    const client = createBerthClient({ server, timeoutMs: ofClient });
    onTestFinished(() => client.close());
    return (await client.control.resumeActor({ queueSeconds }, { timeoutMs: ofCall })).actor.metadata.name;
  }
  expect(await deadline(undefined)).toBe("30000m");
  expect(await deadline(120)).toBe("150000m");
  expect(await deadline(120, { ofClient: 40_000 })).toBe("160000m");
  expect(await deadline(120, { ofClient: 0 })).toBe("none");
  expect(await deadline(120, { ofCall: 50_000 })).toBe("50000m");
  expect(await deadline(2 ** 31 - 1)).toBe("3630000m");
});

test("a call that takes a checkpoint gets two hours more", async () => {
  const deadlines: (string | null)[] = [];
  const note = (_, { requestHeader }) => (deadlines.push(requestHeader.get("grpc-timeout")), {});
  const { checkpointActor, forkActor } = SnapshotService.method;
  const server = await standIn((router) =>
    router.rpc(checkpointActor, note).rpc(forkActor, note).rpc(Control.method.createTag, note),
  );
  const client = createBerthClient({ server });
  onTestFinished(() => client.close());
  await client.snapshots.checkpointActor({});
  await client.snapshots.forkActor({});
  await client.control.createTag({});
  await client.control.createTag({}, { timeoutMs: 50_000 });
  expect(deadlines).toEqual(["7230000m", "7230000m", "7230000m", "50000m"]);
});

test("a server that never answers meets the deadline, and close ends a call in flight", async () => {
  let calls = 0;
  const server = await standIn((router) =>
    router.rpc(Control.method.getWorker, () => new Promise(() => calls++)),
  );
  const client = createBerthClient({ server, timeoutMs: 50 });
  const inFlight = client.control.getWorker({}, { timeoutMs: 600_000 }).catch((error) => error);
  await expect.poll(() => calls).toBe(1);
  await expect(client.control.getWorker({})).rejects.toMatchObject({ code: Code.DeadlineExceeded });
  client.close();
  expect(await inFlight).toMatchObject({ code: Code.Canceled });
});

test("a client connects again after the server restarts", async ({ berth }) => {
  const client = createBerthClient({ server: berth.grpcAddress });
  onTestFinished(() => client.close());
  const created = await client.control.createWorker({ worker: { metadata: { name: "w1" } } });
  await berth.restart({ listen: berth.grpcAddress });
  await expect.poll(() => client.control.getWorker({ worker: { name: "w1" } })).toEqual(created);
});

test.for([
  "localhost",
  "http://localhost:7480",
  "localhost:0",
  "localhost:65536",
  "::1:7480",
  "a@localhost:1",
])("%s is not an address", (server) => expect(() => createBerthClient({ server })).toThrow("HOST:PORT"));
