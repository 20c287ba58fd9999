import { randomUUID } from "node:crypto";
import { describe, expect } from "vitest";
import { timestampDate } from "../../src/index.js";
import { test } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { outcome, refusal, tally } from "../support/refusals.js";

const KINDS = [
  { kind: "Worker", field: "worker", scope: {}, spec: {} },
  { kind: "Atespace", field: "atespace", scope: {}, spec: {} },
  {
    kind: "ActorTemplate",
    field: "actorTemplate",
    scope: { atespace: "default" },
    spec: { sandboxConfig: { sandboxClass: "gvisor" } },
  },
  { kind: "Actor", field: "actor", scope: { atespace: "default" }, spec: { actorTemplate: ref("web") } },
];

test.beforeAll(({ shared }) => shared.template("web").then(() => {}));

/** The calls on one object whose name no other test has. */
function callsOn({ control }, { kind, field, scope, spec }) {
  const id = { ...scope, name: `x-${randomUUID()}` };
  return {
    id,
    create: (metadata = {}) =>
      control[`create${kind}`]({ [field]: { ...spec, metadata: { ...id, ...metadata } } }),
    get: () => control[`get${kind}`]({ [field]: id }),
    // Without its type name, the client rebuilds the message from the plain objects that tests put in it.
    update: (object) => control[`update${kind}`]({ [field]: { ...object, $typeName: undefined } }),
    remove: (options = {}) => control[`delete${kind}`]({ [field]: id, options }),
  };
}

describe.for(KINDS)("every $kind", (kind) => {
  test("gets its uid, version and times from the server", async ({ shared }) => {
    const { create, get } = callsOn(shared, kind);
    const sent = { uid: randomUUID(), version: 9n, createTime: { seconds: 1n }, updateTime: { seconds: 1n } };
    const start = Date.now();
    const created = await create(sent);
    const { uid, version, createTime, updateTime } = created.metadata;
    expect(uid).toMatch(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
    expect(uid).not.toBe(sent.uid);
    expect(version).toBe(1n);
    expect(timestampDate(createTime).getTime()).toBeGreaterThanOrEqual(start);
    expect(updateTime).toEqual(createTime);
    expect(await get()).toEqual(created);
  });

  test("is created once, however many ask at once", async ({ shared }) => {
    const { create } = callsOn(shared, kind);
    const outcomes = await Promise.all([create(), create(), create()].map(outcome));
    expect(tally(outcomes)).toEqual({ OK: 1, ALREADY_EXISTS: 2 });
    expect((await refusal(create())).code).toBe("AlreadyExists");
  });

  test("is returned by its deletion, and is NOT_FOUND by name afterwards", async ({ shared }) => {
    const { id, create, get, remove } = callsOn(shared, kind);
    const created = await create();
    expect(await remove()).toEqual(created);
    const missing = { code: "NotFound", reason: "NOT_FOUND", message: expect.stringContaining(id.name) };
    expect(await refusal(get())).toMatchObject(missing);
    expect(await refusal(remove())).toMatchObject(missing);
    expect((await create()).metadata.uid).not.toBe(created.metadata.uid);
  });

  test("is deleted only if it matches each guard", async ({ shared }) => {
    const { create, remove } = callsOn(shared, kind);
    const { uid, version } = (await create()).metadata;
    for (const guards of [
      { uid: randomUUID() },
      { version: 2n },
      { uid, version: 2n },
      { uid: randomUUID(), version },
    ]) {
      expect(await refusal(remove(guards))).toMatchObject({ code: "Aborted", reason: "STALE_VERSION" });
    }
    expect((await remove({ uid, version })).metadata.uid).toBe(uid);
  });
});

describe.for([
  { ...KINDS[0], change: (value) => ({ labels: { [value]: "x" } }) },
  { ...KINDS[3], change: (value) => ({ workerSelector: { matchLabels: { [value]: "x" } } }) },
])("an update of a $kind", ({ change, ...kind }) => {
  test("replaces what was there, and leaves the server's fields to the server", async ({ shared }) => {
    const { create, update, get } = callsOn(shared, kind);
    const created = await create();
    const { metadata } = await update({ ...created, ...change("first") });
    const forged = { metadata: { ...metadata, createTime: undefined }, status: { state: 2 } };
    const updated = await update({ ...kind.spec, ...forged, ...change("second") });
    expect(updated).toMatchObject({
      ...change("second"),
      metadata: { uid: created.metadata.uid, version: 3n, createTime: created.metadata.createTime },
      status: created.status,
    });
    expect(updated).not.toMatchObject(change("first"));
    expect(await get()).toEqual(updated);
  });

  test("wins once among those that read the same version", async ({ shared }) => {
    const { create, update } = callsOn(shared, kind);
    const created = await create();
    const outcomes = await Promise.all(
      ["a", "b", "c"].map((key) => outcome(update({ ...created, ...change(key) }))),
    );
    expect(tally(outcomes)).toEqual({ OK: 1, STALE_VERSION: 2 });
  });

  test("never lands on a later object of the same name", async ({ shared }) => {
    const { create, update, remove } = callsOn(shared, kind);
    const stale = { ...(await create()), ...change("a") };
    await remove();
    expect((await refusal(update(stale))).code).toBe("NotFound");
    await create();
    expect((await refusal(update(stale))).code).toBe("Aborted");
  });
});

test("a store that cannot commit gives UNAVAILABLE, and the call leaves no trace", async ({
  berth,
  database,
}) => {
  const worker = await berth.registeredWorker("w1", { actors: 1 });
  await berth.template();
  await Promise.all([berth.actor("a1"), berth.actor("a2")]);

  await database.whileFailing(async () => {
    expect(await refusal(berth.resume("a1"))).toMatchObject({
      code: "Unavailable",
      reason: "STORE_UNAVAILABLE",
    });
  });
  expect(await berth.getWorker("w1")).toEqual(worker);
  expect(await outcome(berth.resume("a2"))).toBe("OK");
});
