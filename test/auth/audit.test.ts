import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { outcome } from "../support/refusals.js";
import { PORTS, prepareSecure, test, user } from "../support/secure-berth.js";

test("/admin/healthz is for an admin, and the probes are for anyone", async ({ secure }) => {
  for (const path of ["/healthz", "/readyz", "/metrics"]) expect((await secure.get(path)).status).toBe(200);
  for (const [token, status, outcome] of [
    [undefined, 401, "UNAUTHENTICATED"],
    ["wrong", 401, "UNAUTHENTICATED"],
    ["secret-viewer", 403, "PERMISSION_DENIED"],
  ]) {
    const answer = await secure.get("/admin/healthz", token);
    expect([answer.status, Object.keys(JSON.parse(answer.body))]).toEqual([status, ["code", "message"]]);
    expect(secure.logs.at(-1)).toMatchObject({ msg: "audit", action: "GET /admin/healthz", outcome });
  }
  await secure.admin.control.createWorker({ worker: { metadata: { name: "w0" }, nodeName: "a" } });
  await (await secure.as("node/a")).attach("w0");
  expect(JSON.parse((await secure.get("/admin/healthz", "secret-admin")).body)).toEqual({
    status: "ok",
    store: secure.path("berth.db"),
    format_version: expect.any(Number),
    revision: Number((await secure.admin.checkLedger()).revision),
    lag_seconds: expect.any(Number),
    agents_attached: 1,
    reload_faults: [],
  });
});

test.for(PORTS)("an audit line says who, what and the outcome, on the %s port", async (port, { secure }) => {
  const [admin, viewer, node] = await Promise.all(
    ["admin", "viewer", "node/b"].map((name) => secure.as(name, port)),
  );
  const created = {
    who: user("admin"),
    from: "127.0.0.1",
    action: "ateapi.Control/CreateAtespace",
    target: port,
  };
  expect(await secure.audited(() => admin.atespace(port))).toMatchObject([{ ...created, outcome: "OK" }]);
  expect(await secure.audited(() => admin.atespace(port))).toMatchObject([
    { ...created, outcome: "ALREADY_EXISTS" },
  ]);
  expect(await secure.audited(() => viewer.resume("team-a/a1"))).toMatchObject([
    {
      who: user("viewer"),
      target: "team-a/a1",
      outcome: "PERMISSION_DENIED",
      detail: expect.stringContaining("editor"),
    },
  ]);
  expect(await secure.audited(() => node.register("w9"))).toMatchObject([
    { node: "b", target: "w9", outcome: "NOT_FOUND" },
  ]);
  const [long] = await secure.audited(() => viewer.resume(`${"x".repeat(9000)}/a`));
  expect(JSON.stringify(long).length).toBeLessThan(1000);
});

test("audit lines are kept at any log level", async () => {
  const berth = await (await prepareSecure()).start({}, "error");
  await berth.admin.atespace("team-a");
  expect(berth.logs).toMatchObject([{ msg: "audit", outcome: "OK" }]);
});

test("no env value and no token reaches the log or the metrics", async ({ secure }) => {
  const good = await secure.issuer.sign({ sub: "admin" });
  const bad = await secure.issuer.sign({ sub: "admin", aud: "other" });
  const containers = (name) => [{ name: "main", image: "web:1", env: [{ name, value: "secret-env" }] }];
  const outcomes = [];
  for (const token of [good, bad, "secret-admin", "secret-viewer", "secret-unknown"])
    for (const name of ["KEY", "not=valid"])
      outcomes.push(
        await outcome(
          secure.connect({ token }, "http").runnableTemplate("web", { containers: containers(name) }),
        ),
      );
  expect(new Set(outcomes)).toEqual(
    new Set([
      "OK",
      expect.stringContaining("[invalid_argument]"),
      "UNAUTHENTICATED",
      "ALREADY_EXISTS",
      "PERMISSION_DENIED",
    ]),
  );
  await outcome(secure.connect({ authorization: "secret-admin" }).getActor("a1"));

  await secure.admin.control.createWorker({ worker: { metadata: { name: "w1" }, nodeName: "a" } });
  const node = await secure.as("node/a");
  const { seen, requests } = await node.attach("w1");
  await node.register("w1");
  const resumed = secure.admin.runningActor("a1");
  const sandbox = () => seen.find(({ message }) => message.case === "sandbox")?.message.value;
  await expect.poll(sandbox).toBeDefined();
  requests.write({
    message: {
      case: "sandbox",
      value: { id: sandbox().id, phase: SandboxPhase.READY, address: "127.0.0.1:1" },
    },
  });
  await resumed;
  await secure.admin.checkLedger();

  const written = JSON.stringify(secure.logs) + (await secure.get("/metrics")).body;
  expect(written).toContain("default/a1");
  for (const secret of ["secret-", ...good.split(".").slice(1), ...bad.split(".").slice(1)])
    expect(written).not.toContain(secret);
});
