import { randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { type Actor, ActorSchema } from "../gen/ateapi/actor_pb.js";
import type { Worker } from "../gen/ateapi/worker_pb.js";
import { UsageSchema } from "../gen/berth/store/v1/store_pb.js";
import { openStore } from "../src/control/store.js";
import { ACTORS } from "../src/domain/actors/tables.js";
import { USAGE, usageKey } from "../src/domain/templates/tables.js";
import { WORKERS } from "../src/domain/workers/tables.js";
import { decodeRecord, encodeChange } from "../src/ledger/codec.js";
import { keyOf, present, unscoped } from "../src/model/refs.js";
import type { RowWrite } from "../src/store/driver.js";
import { actorName, ATESPACE } from "./names.js";
import {
  createTemplate,
  registration,
  seedActors,
  seedWorkers,
  TEMPLATE,
  workerName,
  workerSpec,
  type WorkerTraits,
} from "./seed.js";
import { type Security, type Server, startBerth } from "./servers.js";

const ROWS_PER_COMMIT = 50_000;

export interface ActorTraits {
  readonly template?: string;
  readonly selector?: Record<string, string>;
}

/** Registered, placement-only workers and suspended actors. Those without traits are all alike. */
export interface Contents {
  readonly workers: number;
  readonly actors: number;
  readonly workerTraits?: (index: number) => WorkerTraits;
  readonly actorTraits?: (index: number) => ActorTraits | undefined;
  /** Besides the usual one. */
  readonly templates?: readonly { name: string; cpu: string; memory: string }[];
}

/**
 * A new Berth that holds `contents`. One worker and one actor are made through the API, and copied in the stopped
 * server's store, since CreateActor would take half an hour over ten million. The ledger check vouches for the result.
 */
export async function startSeeded(
  contents: Contents,
  { db, security }: { db?: string; security?: Security } = {},
): Promise<Server> {
  const server = await startBerth(db);
  await seedWorkers(server.connection, Math.min(contents.workers, 1));
  await seedActors(server.connection, 1);
  for (const { name, cpu, memory } of contents.templates ?? [])
    await createTemplate(server.connection, { atespace: ATESPACE, name }, cpu, memory);
  return server.restart("SIGTERM", { security, meanwhile: () => multiply(server.db, contents) });
}

async function multiply(db: string, contents: Contents): Promise<void> {
  const driver = await openStore(db, { asIs: true });
  const [worker] = await driver.rows("workers", [unscoped(workerName(0))]);
  const [actor] = await driver.rows("actors", [{ scope: ATESPACE, name: actorName(0) }]);
  let rows: RowWrite[] = [];

  async function commit(): Promise<void> {
    const lock = await driver.lock({ lengthy: true });
    await lock.commit({ rows, entry: undefined, head: await lock.head() }).finally(() => lock.release());
    rows = [];
    // SQLite never yields, and another server may be starting meanwhile.
    await setImmediate();
  }
  for (const copies of [
    worker ? workerRows(decodeRecord(WORKERS, worker.body), contents) : [],
    actorRows(Buffer.from(present(actor).body), contents),
  ]) {
    for (const row of copies) if (rows.push(row) === ROWS_PER_COMMIT) await commit();
  }
  await commit();
  await driver.close();
}

function* workerRows(model: Worker, { workers, workerTraits }: Contents): Iterable<RowWrite> {
  for (let index = 0; index < workers; index++) {
    const [name, traits] = [workerName(index), workerTraits?.(index)];
    const { capacity, defaultRuntime } = registration(index, traits);
    const record = {
      ...model,
      ...workerSpec(index, traits),
      metadata: { ...present(model.metadata), name, uid: randomUUID() },
      status: { ...present(model.status), capacity, defaultRuntime },
    };
    yield encodeChange({ table: WORKERS, key: unscoped(name), record, deleted: false });
  }
}

/** The actors, and then each template's count of them. A plain actor is a patched copy of `bytes`, since encoding all would take minutes. */
function* actorRows(bytes: Buffer, { actors, actorTraits }: Contents): Iterable<RowWrite> {
  const model = decodeRecord(ACTORS, bytes);
  const nameOffset = bytes.indexOf(actorName(0));
  const uidOffset = bytes.indexOf(present(model.metadata).uid);
  const users = new Map<string, number>();
  for (let index = 0; index < actors; index++) {
    const [name, traits] = [actorName(index), actorTraits?.(index)];
    const template = traits?.template ?? TEMPLATE.name;
    users.set(template, (users.get(template) ?? 0) + 1);
    if (traits) {
      yield variantRow(model, name, template, traits.selector);
      continue;
    }
    const body = Buffer.from(bytes);
    body.write(name, nameOffset, "latin1");
    body.write(randomUUID(), uidOffset, "latin1");
    yield { table: "actors", scope: ATESPACE, name, body, deleted: false };
  }
  for (const [name, count] of users) {
    const template = { atespace: ATESPACE, name };
    const record = create(UsageSchema, { atespace: ATESPACE, template, actors: count });
    yield encodeChange({ table: USAGE, key: usageKey(template, ATESPACE), record, deleted: false });
  }
}

function variantRow(
  model: Actor,
  name: string,
  template: string,
  matchLabels: ActorTraits["selector"],
): RowWrite {
  const metadata = { ...present(model.metadata), name, uid: randomUUID() };
  const record = create(ActorSchema, {
    metadata,
    actorTemplate: { atespace: ATESPACE, name: template },
    workerSelector: matchLabels && { matchLabels },
    status: model.status,
  });
  return encodeChange({ table: ACTORS, key: keyOf(metadata), record, deleted: false });
}
