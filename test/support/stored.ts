import { Readable } from "node:stream";
import { toJson } from "@bufbuild/protobuf";
import { expect, onTestFinished, vi } from "vitest";
import { SandboxPhase } from "../../gen/berth/v1/agent_pb.js";
import { backUp, openStore, restore, type StoreOptions } from "../../src/control/store.js";
import { TABLES } from "../../src/domain/resources.js";
import { decodeRecord } from "../../src/ledger/codec.js";
import type { StoreDriver } from "../../src/store/driver.js";
import { scan } from "../../src/store/scan.js";
import type { Berth } from "./berth.js";
import { claim, createPool, enqueue, evacuate, evacuationWith, poolWith, resize } from "./capacity.js";
import { createDatabase, type STORE } from "./database.js";
import { ref } from "./driver.js";
import { setQuota } from "./quotas.js";
import { keyFile } from "./secret-key.js";

/** The location of a further empty database, which is dropped when the test ends. */
export async function anotherDatabase(store?: typeof STORE) {
  const database = await createDatabase(store);
  onTestFinished(() => database.drop());
  return database.location;
}

export async function withStore<T>(
  location: string,
  use: (driver: StoreDriver) => Promise<T>,
  options?: StoreOptions,
) {
  const driver = await openStore(location, options);
  return use(driver).finally(() => driver.close());
}

/** The revision, the clock and every row, byte for byte. It neither creates nor migrates. */
export function contentsOf(location: string, options: StoreOptions = {}) {
  const read = async (driver: StoreDriver) => {
    const { revision, clock } = await driver.head();
    const tables: Record<string, Record<string, string>> = {};
    for (const { name: table } of TABLES) {
      tables[table] = {};
      for await (const rows of scan(driver, table))
        for (const { scope, name, body } of rows) tables[table][`${scope}/${name}`] = hex(body);
    }
    return { revision, clock: hex(clock), tables };
  };
  return withStore(location, read, { asIs: true, ...options });
}

/** Every record as JSON, by table and key. */
export async function recordsOf(location: string) {
  const { tables } = await contentsOf(location);
  function decode(name, body) {
    const table = TABLES.find((each) => each.name === name)!;
    return toJson(table.schema, decodeRecord(table, Buffer.from(body, "hex")));
  }
  return mapValues(tables, (table, rows) => mapValues(rows, (_, body) => decode(table, body)));
}

/** `meanwhile` runs after each part has been written. */
export async function backupOf(location: string, meanwhile = async () => {}) {
  const parts: Uint8Array[] = [];
  const write = (part: Uint8Array) => (parts.push(part), meanwhile());
  await withStore(location, (driver) => backUp(driver, write, () => {}), { asIs: true });
  return Buffer.concat(parts);
}

export function restoreInto(location: string, backup: Uint8Array | AsyncIterable<Uint8Array>) {
  const source = backup instanceof Uint8Array ? Readable.from([backup]) : backup;
  return restore(
    source,
    () => openStore(location),
    () => {},
  );
}

/** Puts a record in every table, through the API alone. A new table needs a step here. */
export async function fillEveryTable(berth: Berth) {
  await berth.restart({ secretKey: keyFile(), fairShare: true });
  await berth.atespace("team");
  await berth.client.secrets.createSecret({
    secret: { metadata: ref("team/key"), hostnames: ["api.test"], value: "hush" },
  });
  await berth.runnableTemplate("web", {
    resources: { limits: [{ name: "cpu", quantity: "500m" }] },
    tolerations: [{ key: "spot", operator: "Exists" }],
  });
  // A turn, from a waiter that is served, and a meter's reading, from a run that began an hour ago.
  await berth.actor("team/early");
  const { placed } = await enqueue(berth, "team/early");
  const hourAgo = vi.spyOn(Date, "now").mockReturnValue(Date.now() - 3_600_000);
  await berth.registeredWorker("gone", { cpu: "1" }).finally(() => hourAgo.mockRestore());
  await placed;
  await berth.deleteActor("team/early", { anyState: true });
  await berth.control.deleteWorker({ worker: { name: "gone" } });
  await setQuota(berth, "team", { running: 5, cpu: "4" });
  const leaving = await berth.agent("w0", { cpu: "1", labels: { zone: "b" }, script: { SAVED: "hold" } });
  await berth.runningActor("evacuee", { selector: { zone: "b" } });
  const agent = await berth.agent("w1", {
    pool: "general",
    labels: { zone: "b" },
    cpu: "8",
    memory: "16Gi",
    actors: 8,
    script: { sweep: "hold" },
    features: ["salvage", "snapshot-streams", "access", "shared-snapshots", "checkpoint"],
  });
  // An evacuee whose room has vanished is the only waiter that outlasts its server.
  await evacuate(berth, "w0");
  await berth.updateWorker("w1", { labels: { zone: "a" } });
  leaving.release();
  await evacuationWith(berth, "w0", { moves: ["evacuee WAITING"] });
  leaving.script.sweep = "hold";
  await berth.client.capacity.taintWorker({ worker: { name: "w1" }, add: [{ key: "spot", value: "yes" }] });
  for (const path of ["team/running", "paused", "suspended", "deleted"]) await berth.runningActor(path);
  await Promise.all([berth.pause("paused"), berth.suspend("suspended"), berth.suspend("deleted")]);
  await berth.tag("base", "suspended");
  agent.script.checkpoint = "hold";
  berth.client.snapshots.checkpointActor({ actor: ref("team/running") }).catch(() => {});
  await expect.poll(() => agent.sent("sandbox").at(-1).checkpoint).toBeDefined();
  // Leaves a pending deletion, since no agent sweeps.
  await berth.deleteActor("deleted");
  await resize(berth, "team/running", { cpu: "1" });
  const settings = {
    labels: { team: "a" },
    env: [{ name: "A", value: "1" }],
    idleSuspendSeconds: 3600,
    ttlSeconds: 86_400,
  };
  await berth.client.settings.configureActor({ actor: ref("team/running"), settings });
  await agent.reportIdle("running", 60_000);
  await berth.runningActor("crashed");
  // A crash with its output, and a salvage that the agent never writes.
  agent.script.STOPPED = "hold";
  agent.answer(await agent.sandboxOf("crashed"), { phase: SandboxPhase.FAILED, output: Buffer.from("oops") });
  await berth.actorIn("crashed", "CRASHED");
  // A claim, and the member that takes its place.
  await createPool(berth, 1);
  await poolWith(berth, { ready: 1 });
  await claim(berth, "c1");
  await poolWith(berth, { ready: 1, namesUsed: 2n });
  // A request, which the agent never answers.
  berth.client.logs.getActorLogs({ actor: ref("team/running") }).catch(() => {});
  await expect.poll(() => agent.sent("output")).toHaveLength(1);
  // An operation, and then a timer.
  agent.hold();
  await berth.actor("resuming");
  await berth.control.resumeActor({ actor: ref("resuming"), noWait: true });
  await berth.disconnect(agent);
  await poolWith(berth, { ready: 0 });
}

function hex(bytes: Uint8Array) {
  return Buffer.from(bytes).toString("hex");
}

function mapValues<From, To>(object: Record<string, From>, change: (key: string, value: From) => To) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(key, value)]));
}
