import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, vi } from "vitest";
import { PARKED_PER_ACTOR_MAX, Parking } from "../../src/gateway/parking.js";
import { hostNameOf, parseHostName } from "../../src/model/gateway-names.js";
import { test as base, WORKLOAD } from "../agent/support.js";
import { startBerth } from "../support/berth.js";
import { names, ref } from "../support/driver.js";
import { gatewayOf, TO_A } from "./support.js";

const test = base.extend<{ gateway: Awaited<ReturnType<typeof gatewayOf>> }>({
  gateway: async ({ berth, host }, use) => {
    await Promise.all([host.agent("w1"), host.actor("a", WORKLOAD)]);
    await use(await gatewayOf(berth.client));
  },
});

const WEBSOCKET = { ...TO_A, connection: "upgrade", upgrade: "websocket" };

test("200 requests at once, over two replicas, cause one resume and no failure", async ({
  berth,
  database,
  gateway,
}) => {
  const replica = await startBerth({ db: database.location });
  const enterActor = vi.fn(replica.client.access.enterActor);
  const second = await gatewayOf({ ...replica.client, access: { enterActor } });
  // On a busy machine the entrance would grow old, and be asked for again.
  const nowMs = performance.now();
  const clock = vi.spyOn(performance, "now").mockReturnValue(nowMs);
  onTestFinished(() => clock.mockRestore());
  const answers = await Promise.all(
    names("body", 200).map((body, index) => (index % 2 ? gateway : second).seen(TO_A, body)),
  );
  expect(answers.map(({ body }) => body)).toEqual(names("body", 200));
  expect(new Set(answers.map(({ pid }) => pid)).size).toBe(1);
  expect([...berth.logs, ...replica.logs].filter(({ msg }) => msg === "actor resumed")).toHaveLength(1);
  await berth.withoutWrites(() => second.seen());
  expect(enterActor).toHaveBeenCalledOnce();
  clock.mockRestore();

  await berth.suspend("a");
  expect((await second.seen(TO_A, "again")).pid).not.toBe(answers[0].pid);
});

test("requests and answers pass whole, but for what is Berth's", async ({ gateway }) => {
  const host = "8080--A--default.localhost:1234";
  const { headers } = await gateway.seen({
    host,
    authorization: "Bearer secret",
    "x-forwarded-for": "forged",
    connection: "close, x-hop",
    "x-hop": "1",
    "x-mine": "é",
  });
  expect(headers).toEqual({
    host,
    connection: "keep-alive",
    "x-mine": expect.stringMatching(/./),
    "x-forwarded-for": "127.0.0.1",
    "x-forwarded-host": host,
    "x-forwarded-proto": "http",
  });
  const authorizationOf = async (sent) => (await gateway.seen({ ...TO_A, ...sent })).headers.authorization;
  expect(await authorizationOf({ authorization: "Basic dXNlcjo=" })).toBe("Basic dXNlcjo=");
  expect(await authorizationOf({ authorization: "berth_no_scheme" })).toBeUndefined();
  expect(await authorizationOf({ authorization: ["Basic x", "Bearer secret"] })).toBe("Basic x");
  expect(
    await authorizationOf({ authorization: "Bearer secret", "berth-workload-authorization": "Bearer app" }),
  ).toBe("Bearer app");

  expect(await gateway.call("/cookies")).toMatchObject({
    status: 418,
    body: "tea",
    headers: { "set-cookie": ["a=1", "b=2"], vary: "ate-target-actor, berth-port" },
  });
  expect(await gateway.seen({ ...TO_A, connection: "upgrade", upgrade: "h2c" }, "kept")).toMatchObject({
    body: "kept",
  });
  await expect(gateway.call("/half")).rejects.toThrow("aborted");
  expect(await gateway.call("/garbage")).toMatchObject({ status: 502, headers: { "berth-error": "1" } });
});

test("streams and WebSockets flow both ways, and a slow reader slows the writer", async ({ gateway }) => {
  const upload = gateway.open("/echo", TO_A, "POST");
  upload.write("one");
  const [echo] = await once(upload, "response");
  expect(String(await once(echo, "data"))).toBe("one");
  upload.end("two");
  expect(await text(echo)).toBe("two");

  const [switched, socket, early] = await once(gateway.open("/", WEBSOCKET).end(), "upgrade");
  expect(switched.headers.upgrade).toBe("websocket");
  expect(String(early) + (await text(socket.end("there")))).toBe("hello there");
  expect(await gateway.call("/no", WEBSOCKET)).toMatchObject({ status: 403, body: "no" });

  const [flood] = await once(gateway.open("/flood").end(), "response");
  const counts: string[] = [];
  while (counts.length < 10 || new Set(counts.slice(-10)).size > 1) {
    counts.push((await gateway.call("/flooded")).body);
    // Mebibytes. The kernel's buffers on the way hold a few dozen at most.
    expect(Number(counts.at(-1))).toBeLessThan(100);
  }
  flood.destroy();
});

test("what cannot be served says why", async ({ berth, host, gateway }) => {
  await host.actor("crashed", { command: ["/bin/false"] });
  await berth.resume("crashed").catch(() => undefined);
  await berth.actorIn("crashed", "CRASHED");
  await host.actor("slow", { command: ["/bin/sleep", "600"], wakeupProbe: { httpGet: { port: 80 } } });
  for (const [headers, status, message] of [
    [{}, 404, "PORT--ACTOR--ATESPACE.localhost"],
    [{ "ate-target-actor": "a" }, 400, "ATESPACE/ACTOR"],
    [{ ...TO_A, "berth-port": "0" }, 400, "from 1 to 65535"],
    [{ ...TO_A, host: "80--b--default.localhost" }, 400, "not by both"],
    [{ "ate-target-actor": "default/ghost" }, 404, "ghost"],
    [{ ...WEBSOCKET, "ate-target-actor": "default/ghost" }, 404, "ghost"],
    [{ "ate-target-actor": "default/crashed" }, 503, "CRASHED"],
    [{ ...TO_A, "berth-port": "81" }, 502, "port 81"],
  ] as const)
    expect(await gateway.call("/", headers)).toMatchObject({
      status,
      body: expect.stringContaining(message),
    });
  expect((await gateway.call("/healthz", {})).status).toBe(200);

  const impatient = await gatewayOf(berth.client, { wakeTimeoutMs: 300 });
  expect((await impatient.call("/", { "ate-target-actor": "default/slow" })).status).toBe(504);
  await berth.actorIn("slow", "RESUMING");
});

test("with no policy, a web page reaches only public ports", async ({ berth, gateway }) => {
  const [page, guest] = ["8080--a--default.localhost", "49983--a--default.localhost"];
  const crossSite = { host: page, origin: "https://other.example" };
  for (const [headers, status] of [
    [{ host: page, origin: `http://${page}` }, 200],
    [{ host: page, "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" }, 200],
    [{ host: page, "sec-fetch-site": "same-site", "sec-fetch-dest": "script" }, 403],
    [crossSite, 403],
    [{ ...crossSite, authorization: "Bearer any" }, 403],
    [{ ...TO_A, host: "rebound.example", authorization: "Bearer any" }, 403],
    [{ host: guest }, 403],
    [{ host: guest, origin: `http://${guest}`, authorization: "Bearer any" }, 403],
    // These two get as far as the driver, which has no guest.
    [{ host: guest, authorization: "Bearer any" }, 502],
    [{ ...TO_A, "berth-port": "49983" }, 502],
  ] as const)
    expect((await gateway.call("/", headers)).status, JSON.stringify(headers)).toBe(status);

  await berth.control.createActor({
    actor: { metadata: ref("b"), actorTemplate: ref("a"), publicPorts: [8080] },
  });
  expect((await gateway.call("/", { ...crossSite, host: "8080--b--default.localhost" })).status).toBe(200);
});

test("a pooled connection does not keep an actor awake", async ({ berth, host, gateway }) => {
  await host.actor("b", WORKLOAD, { idleSuspendSeconds: 1 });
  expect((await gateway.call("/", { host: "8080--b--default.localhost" })).status).toBe(200);
  await berth.actorIn("b", "SUSPENDED");
});

test("off loopback, a gateway needs TLS and a policy", async ({ berth }) => {
  // A name for loopback that the gateway does not know as one.
  const listen = "127.1:0";
  const tls = { value: {}, onChange: () => undefined };
  await expect(gatewayOf(berth.client, { listen, hasPolicy: true })).rejects.toThrow("--insecure");
  await expect(gatewayOf(berth.client, { listen, tls })).rejects.toThrow("--insecure");
  const allowed = await gatewayOf(berth.client, { listen, insecure: true });
  expect((await allowed.call("/healthz", {})).status).toBe(200);
});

test("one actor's parked requests leave room for another's", async () => {
  const parking = new Parking(60_000);
  const request = new AbortController();
  onTestFinished(() => request.abort());
  const park = (actor, wait) => parking.park(actor, request, wait);
  const woken = once(request.signal, "abort");
  for (let count = 0; count < PARKED_PER_ACTOR_MAX; count++) void park("a", () => woken);
  await expect(park("a", async () => "served")).rejects.toMatchObject({ status: 503 });
  expect(await park("b", async () => "served")).toBe("served");
});

test("a host name has one reading, and an actor that would have none is refused", () => {
  const target = { actor: ref("team-a/web-1"), port: 3000 };
  expect(hostNameOf(target, "apps.example")).toBe("3000--web-1--team-a.apps.example");
  expect(parseHostName("3000--WEB-1--team-a.apps.example", "apps.example")).toEqual(target);
  for (const label of ["80--a--b--c", "80--a---b", "080--a--b", "65536--a--b", "80--a", "x.80--a--b"])
    expect(parseHostName(`${label}.localhost`), label).toBeUndefined();
  expect(parseHostName("80--a--b.localhost.example")).toBeUndefined();
  expect(() => hostNameOf({ actor: ref("a--b"), port: 80 })).toThrow('holds "--"');
  expect(() => hostNameOf({ actor: ref("a".repeat(51)), port: 80 })).toThrow("longer than the 63");
  expect(hostNameOf({ actor: ref("a".repeat(50)), port: 80 }).indexOf(".")).toBe(63);
});
