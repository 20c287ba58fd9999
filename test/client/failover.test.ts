import { expect, onTestFinished } from "vitest";
import { outcomeUnknown } from "../../src/client/outcome.js";
import { ErrorInfoSchema } from "../../gen/google/rpc/error_details_pb.js";
import { Health, HealthCheckResponse_ServingStatus } from "../../gen/health/v1/health_pb.js";
import { Code, ConnectError, Control, createBerthClient, reasonOf, watchWorkers } from "../../src/index.js";
import { runCli } from "../cli/run-cli.js";
import { Berth, test as base } from "../support/berth.js";
import { startProxy } from "../support/proxy.js";
import { standIn } from "./stand-in.js";

const test = base.extend<{ other: Berth }>({
  other: async ({ berth, database }, use) => {
    expect(berth.running).toBe(true);
    const other = new Berth({ db: database.location });
    await other.restart();
    await use(other);
    await other.stop();
  },
});

function clientOf(server: string | string[]) {
  const client = createBerthClient({ server });
  onTestFinished(() => client.close());
  return client;
}

type Client = ReturnType<typeof clientOf>;

function create(client: Client, name: string, timeoutMs?: number) {
  return client.control.createWorker({ worker: { metadata: { name } } }, { timeoutMs });
}

/** A client that is with `first`, whichever it began with: the other is away until it has settled. */
async function clientAt(first: string, other: Berth) {
  const client = clientOf([first, other.grpcAddress]);
  await other.stop();
  await client.control.listWorkers({});
  await other.restartInPlace();
  return client;
}

/** Another address of a server, at which it can be made to seem dead or frozen. */
async function proxyTo(berth: Berth) {
  const proxy = await startProxy(Number(berth.grpcAddress.split(":")[1]));
  onTestFinished(() => proxy.close());
  return { proxy, address: `127.0.0.1:${proxy.port}` };
}

/** Three servers that fail every call in one way, and the list of those that were called. */
async function refusing(reason?: string) {
  const called: number[] = [];
  const details = reason ? [{ desc: ErrorInfoSchema, value: { reason } }] : [];
  const addresses = await Promise.all(
    [0, 1, 2].map((index) =>
      standIn((router) => {
        const refuse = () => {
          called.push(index);
          throw new ConnectError("no", Code.Unavailable, undefined, details);
        };
        router.service(Control, { getWorker: refuse, createWorker: refuse, resumeActor: refuse });
      }),
    ),
  );
  return { client: clientOf(addresses), called };
}

test("clients spread over the addresses, and each stays with its own", async () => {
  const addresses = await Promise.all(
    ["a", "b"].map((nodeName) =>
      standIn((router) => router.rpc(Control.method.getWorker, () => ({ nodeName }))),
    ),
  );
  const seen = new Set();
  for (let clients = 0; clients < 40 && seen.size < 2; clients++) {
    const { control } = clientOf(addresses.join(", "));
    let answers = "";
    while (answers.length < 8) answers += (await control.getWorker({})).nodeName;
    seen.add(answers);
  }
  expect(seen).toEqual(new Set(["aaaaaaaa", "bbbbbbbb"]));
});

test("writes go to another replica when theirs has died", async ({ berth, other }) => {
  const { proxy, address } = await proxyTo(berth);
  const client = await clientAt(address, other);
  // A write on a connection that only seems open would be in doubt. This later one shows when the end has been seen.
  const witness = clientOf(address);
  await witness.control.listWorkers({});
  await proxy.close();
  await expect.poll(() => witness.control.listWorkers({}).catch(String)).toContain("ECONNREFUSED");
  await Promise.all(["w1", "w2", "w3"].map((name) => create(client, name)));
  expect((await berth.control.listWorkers({})).workers).toHaveLength(3);
});

test("a frozen replica leaves one write in doubt, and is sent no other", async ({ berth, other }) => {
  const { proxy, address } = await proxyTo(berth);
  const client = await clientAt(address, other);
  proxy.stall();
  const error = await create(client, "w1", 200).catch((error) => error);
  expect([error.code, outcomeUnknown(error)]).toEqual([Code.DeadlineExceeded, true]);
  expect(error.message).toContain("may or may not");
  await create(client, "w2");
  // As an agent does with a silent stream. The next address is the frozen one, which still accepts connections.
  client.close();
  await create(client, "w3");
  expect((await other.control.listWorkers({})).workers.map(({ metadata }) => metadata?.name)).toEqual([
    "w2",
    "w3",
  ]);
});

test("a replica that is not ready gets a write when the others are down, wherever it is in the list", async ({
  berth,
}) => {
  const slow = await standIn((router) => {
    router.rpc(Health.method.check, () => ({ status: HealthCheckResponse_ServingStatus.NOT_SERVING }));
    router.rpc(Control.method.createWorker, () => ({ nodeName: "slow" }));
  });
  const down = berth.grpcAddress;
  await berth.stop();
  // A client starts at a random address.
  for (let count = 0; count < 20; count++)
    expect((await create(clientOf([slow, down]), "w1")).nodeName).toBe("slow");
});

test("a watch resumes on another replica, and misses nothing", async ({ berth, other }) => {
  const watch = watchWorkers(await clientAt(berth.grpcAddress, other));
  expect((await watch.next()).value).toMatchObject({ type: "synced" });
  await berth.stop();
  await other.worker("w1");
  expect((await watch.next()).value).toMatchObject({ type: "put", object: { metadata: { name: "w1" } } });
});

test.for([
  ["OVERLOADED", 3, false],
  ["SHUTTING_DOWN", 3, false],
  ["STILL_IN_FLIGHT", 1, false],
  ["STORE_UNAVAILABLE", 1, true],
  [undefined, 1, true],
] as const)("a write that meets %s is sent %i time(s)", async ([reason, times, unknown]) => {
  const { client, called } = await refusing(reason);
  const error = await create(client, "w1").catch((error) => error);
  expect([reasonOf(error), outcomeUnknown(error)]).toEqual([reason, unknown]);
  expect([called.length, new Set(called).size]).toEqual([times, times]);
});

test("a resume that meets STILL_IN_FLIGHT has begun, and is not repeated", async () => {
  const { client, called } = await refusing("STILL_IN_FLIGHT");
  const error = await client.control.resumeActor({}).catch((error) => error);
  expect([outcomeUnknown(error), called.length]).toEqual([false, 1]);
});

test("the call after UNAVAILABLE starts at the next address", async () => {
  const { client, called } = await refusing("STORE_UNAVAILABLE");
  for (const name of ["w1", "w2"]) await expect(create(client, name)).rejects.toThrow();
  expect(called).toEqual([called[0], (called[0] + 1) % 3]);
});

test("a read tries each address once", async () => {
  const { client, called } = await refusing("STORE_UNAVAILABLE");
  expect(outcomeUnknown(await client.control.getWorker({}).catch((error) => error))).toBe(false);
  expect(called.sort()).toEqual([0, 1, 2]);
});

test("the command line takes a list, and names it when none answers", async ({ berth, other }) => {
  const env = { BERTH_SERVER: `${berth.grpcAddress},${other.grpcAddress}` };
  await other.stop();
  expect((await runCli("create worker w1", { env })).code).toBe(0);
  await berth.stop();
  expect((await runCli("create worker w2", { env })).stderr).toContain(
    `cannot reach ${env.BERTH_SERVER} (connection refused)`,
  );
});

test.for([[[]], ["a:1,"], ["a:1,b"]])("%j is not a list of addresses", ([server]) =>
  expect(() => createBerthClient({ server })).toThrow("HOST:PORT"),
);
