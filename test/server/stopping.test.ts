import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished } from "vitest";
import { ErrorInfoSchema } from "../../gen/google/rpc/error_details_pb.js";
import { Code, ConnectError, Control, createBerthClient, outcomeUnknown, reasonOf } from "../../src/index.js";
import { standIn } from "../client/stand-in.js";
import { startBerth, test } from "../support/berth.js";
import { startProxy } from "../support/proxy.js";
import { outcome, tally } from "../support/refusals.js";

test("during the shutdown delay a server is unready, and still serves", async ({ berth }) => {
  await berth.restart({ shutdownDelayMs: 1500 });
  const client = createBerthClient({ server: berth.grpcAddress });
  const stopped = berth.stop();
  const [ready, created] = await Promise.all([
    fetch(`http://${berth.httpAddress}/readyz`),
    client.control.createAtespace({ atespace: { metadata: { name: "late" } } }),
  ]);
  expect([ready.status, ready.headers.get("connection")]).toEqual([503, "close"]);
  expect(created.metadata.name).toBe("late");
  await stopped;
  await berth.restart({ shutdownDelayMs: 0 });
});

test("the HTTP port keeps an idle connection for longer than load balancers do", async ({ shared }) => {
  const { headers } = await fetch(`http://${shared.httpAddress}/healthz`);
  expect(headers.get("keep-alive")).toBe("timeout=620");
});

const portOf = ({ grpcAddress }) => Number(grpcAddress.split(":")[1]);

function clientOf(server: string | string[]) {
  const client = createBerthClient({ server });
  onTestFinished(() => client.close());
  return client;
}

test.for(["a list of replicas", "a load balancer"])(
  "writes in flight through %s all succeed, once each, when their replica stops",
  async (route, { berth, database }) => {
    const other = await startBerth({ db: database.location });
    const [front, spare] = await Promise.all([startProxy(portOf(berth)), startProxy(portOf(berth))]);
    onTestFinished(() => Promise.all([front.close(), spare.close()]));
    const client = clientOf(
      (route === "a load balancer" ? [front] : [front, spare]).map(({ port }) => `127.0.0.1:${port}`),
    );
    const create = (name) => outcome(client.control.createWorker({ worker: { metadata: { name } } }));
    await create("first");

    // The calls are written, and are still on their way when the server says that it is going.
    for (const proxy of [front, spare]) proxy.stall();
    const calls = Array.from({ length: 32 }, (_, index) => create(`w${index}`));
    await other.control.listWorkers({});
    const stopped = berth.stop();
    await expect
      .poll(() =>
        fetch(`http://${berth.httpAddress}/healthz`).then(
          () => "open",
          () => "closed",
        ),
      )
      .toBe("closed");
    for (const proxy of [front, spare]) {
      proxy.targetPort = portOf(other);
      proxy.resume();
    }
    expect(tally(await Promise.all(calls))).toEqual({ OK: 32 });
    expect((await other.control.listWorkers({})).workers).toHaveLength(33);
    await stopped;
  },
);

test("a write on a connection that is dropped before the server has spoken is known not to have been made", async () => {
  const server = createServer((socket) => socket.once("data", () => socket.resetAndDestroy())).listen(
    0,
    "127.0.0.1",
  );
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const error = await clientOf(`127.0.0.1:${server.address().port}`)
    .control.createWorker({})
    .catch((error) => error);
  expect([error instanceof ConnectError, outcomeUnknown(error)]).toEqual([true, false]);
});

test.for([
  ["suspendActor", "OK", 2],
  ["deleteActor", "STILL_IN_FLIGHT", 1],
])("%s, cut short by a stopping server, ends as %s after %i call(s)", async ([method, expected, times]) => {
  let calls = 0;
  const value = { reason: "STILL_IN_FLIGHT", metadata: { cause: "SHUTTING_DOWN" } };
  const address = await standIn((router) =>
    router.rpc(Control.method[method], () => {
      if (++calls > 1) return {};
      throw new ConnectError("stopping", Code.Unavailable, undefined, [{ desc: ErrorInfoSchema, value }]);
    }),
  );
  expect([
    await clientOf(address)
      .control[method]({})
      .then(() => "OK", reasonOf),
    calls,
  ]).toEqual([expected, times]);
});
