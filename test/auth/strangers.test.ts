import { once } from "node:events";
import { connect } from "node:http2";
import { request } from "node:https";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, vi } from "vitest";
import { createBerthClient } from "../../src/index.js";
import { Strangers } from "../../src/server/auth/strangers.js";
import { outcome, tally } from "../support/refusals.js";
import { authority, prepareSecure, startSecure, test, user } from "../support/secure-berth.js";

const UNARY = "/ateapi.Control/GetWorker";
const STREAM = "/berth.v1.WatchService/WatchActors";
const check = (caller) => outcome(caller.control.listAtespaces({}));

test.for([UNARY, STREAM])(
  "gRPC refuses a stranger's call of %s before its body has come",
  async (path, { secure }) => {
    const session = connect(`https://${secure.address("grpc")}`, { ca: authority.cert });
    onTestFinished(() => session.destroy());
    const stream = session.request({ ":method": "POST", ":path": path, "content-type": "application/grpc" });
    expect((await once(stream, "response"))[0]["grpc-status"]).toBe("16");
  },
);

test.for([
  ["application/json", UNARY],
  ["application/proto", UNARY],
  ["application/connect+json", STREAM],
  ["application/connect+proto", STREAM],
  ["application/grpc-web+json", UNARY],
  ["application/grpc-web+proto", STREAM],
])("the HTTP port refuses a stranger's %s before its body has come", async ([type, path], { secure }) => {
  const headers = { "content-type": type, "content-length": 100 };
  const call = request(`https://${secure.address("http")}${path}`, {
    method: "POST",
    headers,
    ca: authority.cert,
  });
  onTestFinished(() => void call.destroy());
  call.on("error", () => {}).flushHeaders();
  expect(await text((await once(call, "response"))[0])).toMatch(/"unauthenticated"|grpc-status: ?16/);
});

test("an address that keeps failing is limited and no longer logged, and a valid credential from it still works", async () => {
  const berth = await startSecure();
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now());
  onTestFinished(() => clock.mockRestore());
  const stranger = berth.connect({ token: "guess" });
  const outcomes = await Promise.all(Array.from({ length: 1005 }, () => check(stranger)));
  expect(tally(outcomes)).toEqual({ UNAUTHENTICATED: 1000, LIMIT_EXCEEDED: 5 });
  expect(berth.logs.filter(({ msg }) => msg === "audit")).toHaveLength(1000);
  expect(await check(berth.connect({ token: await berth.issuer.sign({ sub: "admin" }) }))).toBe("OK");
  clock.mockReturnValue(performance.now() + 1000);
  expect(await check(stranger)).toBe("UNAUTHENTICATED");
});

test("an address may hold 4,000 streams without credentials, and one that ends gives its place back", () => {
  const strangers = new Strangers();
  const open = (remoteAddress) => {
    const end = new AbortController();
    strangers.countStream({ socket: { remoteAddress } }, end.signal);
    return end;
  };
  const [first] = Array.from({ length: 4000 }, () => open("a"));
  expect(() => open("a")).toThrow("streams_per_address");
  expect(() => open("b")).not.toThrow();
  first.abort();
  expect(() => open("a")).not.toThrow();
});

test("an intermediate authority is trusted by server and client, and its root's other children are not", async () => {
  const [ours, sibling] = await Promise.all([
    authority.intermediate("ours"),
    authority.intermediate("sibling"),
  ]);
  const berth = await prepareSecure();
  const { cert, key } = await ours.server();
  berth.write({ "server.crt": cert, "server.key": key, "ca.crt": ours.cert, "sibling.crt": sibling.cert });
  await berth.start();
  async function callAs(signer, ca, options = {}) {
    const pair = await signer.client(user("admin"), options);
    berth.write({ "me.crt": pair.cert + signer.cert, "me.key": pair.key });
    const client = createBerthClient({
      server: berth.address("grpc"),
      ca: berth.path(ca),
      cert: berth.path("me.crt"),
      key: berth.path("me.key"),
    });
    onTestFinished(() => client.close());
    return client.control.listAtespaces({});
  }
  expect(await outcome(callAs(ours, "ca.crt"))).toBe("OK");
  expect(await outcome(callAs(ours, "ca.crt", { from: -2, until: -1 }))).toBe("UNAUTHENTICATED");
  for (const signer of [sibling, authority])
    expect(await outcome(callAs(signer, "ca.crt"))).toBe("UNAUTHENTICATED");
  await expect(callAs(ours, "sibling.crt")).rejects.toThrow(/unable to (verify|get)/);
});
