import { create } from "@bufbuild/protobuf";
import { expect } from "vitest";
import { ActorState, ActorStatusSchema } from "../../gen/ateapi/actor_pb.js";
import { WarmPoolSchema } from "../../gen/berth/v1/warm_pool_pb.js";
import { crashOf } from "../../src/domain/actors/status.js";
import { ACTORS } from "../../src/domain/actors/tables.js";
import { ATESPACES } from "../../src/domain/atespaces/tables.js";
import { CRASHES } from "../../src/domain/crashes/tables.js";
import { beginEvacuation } from "../../src/domain/evacuation/evacuation.js";
import { find } from "../../src/domain/objects.js";
import { expireTickets, resumeOrQueue } from "../../src/domain/queue/queue.js";
import { WAITERS } from "../../src/domain/queue/tables.js";
import { QUOTAS } from "../../src/domain/quotas/tables.js";
import { TEMPLATES, USAGE } from "../../src/domain/templates/tables.js";
import { MEMBERS, POOLS } from "../../src/domain/warm-pools/tables.js";
import { createPool, startActor } from "../../src/domain/warm-pools/warm-pools.js";
import { rebook } from "../../src/domain/workers/assignments.js";
import { ASSIGNMENTS, TIMERS, WORKERS } from "../../src/domain/workers/tables.js";
import { QuotaSchema, ResourcesSchema } from "../../src/index.js";
import { conditionsOf, ref, resources } from "../support/driver.js";
import { populate, resume, test } from "./support.js";

const the = (ledger, table) =>
  table === ACTORS ? ledger.get(table, { scope: "default", name: "a0" }) : ledger.all(table)[0];
const lose = (table) => (ledger) => ledger.remove(table, the(ledger, table));
const alter = (table, status) => (ledger) => {
  const record = the(ledger, table);
  ledger.put(table, { ...record, status: { ...record.status, ...status } });
};
const lowerQuotaUnseen = (ledger) =>
  ledger.put(
    QUOTAS,
    create(QuotaSchema, { metadata: { name: "default" }, running: 0, status: { usedWhenSet: {} } }),
  );
const bookGpuUnseen = (ledger) =>
  rebook(
    ledger,
    the(ledger, ASSIGNMENTS),
    create(ResourcesSchema, { limits: [{ name: "example.com/gpu", quantity: "1" }] }),
  );
const microvm = { $typeName: "ateapi.SandboxRuntime", sandboxClass: "microvm" };

test.for([
  ["a lost assignment", lose(ASSIGNMENTS), "has no assignment for it"],
  ["a lost actor", lose(ACTORS), "which is not there"],
  ["a lost worker", lose(WORKERS), "its assignments remain"],
  ["a lost template", lose(TEMPLATES), "its template default/web does not exist"],
  ["a lost atespace", lose(ATESPACES), "its atespace does not exist"],
  ["a wrong count of actors", lose(USAGE), "off by -2"],
  ["a wrong sum", alter(WORKERS, { allocated: undefined }), "its assignments sum to 1 slots"],
  ["an actor on another class", alter(WORKERS, { defaultRuntime: microvm }), "needs class gvisor"],
  ["a quota that was passed", lowerQuotaUnseen, "past the limit running of its quota"],
  ["a named resource that was passed", bookGpuUnseen, "past its capacity of example.com/gpu"],
  ["mixed runtimes", alter(WORKERS, { restorableRuntimes: [microvm] }), "more than one class"],
  [
    "a suspended actor on a worker",
    alter(ACTORS, { state: ActorState.SUSPENDED }),
    "is SUSPENDED with worker w1",
  ],
  ["a state in between with no deadline", alter(ACTORS, { state: ActorState.RESUMING }), "with no deadline"],
  ["a crash that is not counted", alter(ACTORS, { state: ActorState.CRASHED }), "is not counted so"],
  [
    "a crash that never was",
    (ledger) => ledger.put(CRASHES, crashOf(the(ledger, ACTORS))),
    "counted as CRASHED, but is not",
  ],
  [
    "a running actor on no worker",
    alter(ACTORS, { workerAssignment: undefined }),
    "is RUNNING with no worker",
  ],
])("the check finds %s", async ([, damage, message], { open }) => {
  const { run, discrepancies } = await open();
  await run(populate());
  await run(resume("a0"));
  expect(await discrepancies()).toEqual([]);

  await run(damage);
  expect((await discrepancies()).map((each) => each.message).join("\n")).toContain(message);
});

/** A member that runs on w1, which is being evacuated, and a0 in the queue. */
async function addCapacityRecords(run) {
  const spec = create(WarmPoolSchema, { metadata: ref("p"), actorTemplate: ref("web"), size: 1 });
  // By itself, since a command that is run again would give the pool another uid, and its member another name.
  const pool = await run((ledger) => createPool(ledger, spec));
  await run((ledger) => {
    startActor(ledger, pool, {});
    resumeOrQueue(ledger, the(ledger, ACTORS), false, { id: "t", replica: "", dueMs: 0 });
    beginEvacuation(ledger, { atespace: "", name: "w1" }, 1000, false);
  });
}

const alterMember = (status) => (ledger) => {
  const actor = find(ledger, ACTORS, the(ledger, MEMBERS).actor);
  ledger.put(ACTORS, {
    ...actor,
    status: create(ActorStatusSchema, { ...actor.status, ...status, $typeName: undefined }),
  });
};

test.for([
  ["a lost waiter", lose(WAITERS), "waits, but is not in the queue"],
  ["a waiter that does not wait", alter(ACTORS, { conditions: [] }), "is in the queue, but does not wait"],
  ["a lost member", lose(MEMBERS), "is not as its warm pool p has it"],
  [
    "a member in another state",
    alterMember({ state: ActorState.CRASHED }),
    "is not as its warm pool p has it",
  ],
  ["a claimed actor that is still listed", alterMember({ claimId: "c1" }), "but is no member"],
  ["a lost pool", lose(POOLS), "its warm pool p does not exist"],
  ["a pool's lost template", lose(TEMPLATES), "warm pool default/p: its template default/web does not exist"],
  ["a size that is not booked", alterMember({ desiredResources: resources({ cpu: "1" }) }), "less is booked"],
  [
    "a resize with no deadline",
    alterMember({ conditions: [{ type: "Resizing" }] }),
    "is RUNNING with no deadline",
  ],
  ["an evacuation with no deadline", lose(TIMERS), "is being evacuated with no deadline"],
])("the check finds %s", async ([, damage, message], { open }) => {
  const { run, discrepancies } = await open();
  await run(populate());
  await addCapacityRecords(run);
  expect(await discrepancies()).toEqual([]);

  await run(damage);
  expect((await discrepancies()).map((each) => `${each.subject}: ${each.message}`).join("\n")).toContain(
    message,
  );
});

test("a ticket that runs out leaves a sound ledger, and an actor that says why it does not run", async ({
  open,
}) => {
  const { run, discrepancies } = await open();
  await run(populate());
  await addCapacityRecords(run);
  await run((ledger) => expireTickets(ledger, { scope: "default", name: "a0" }));
  expect(conditionsOf(await run((ledger) => the(ledger, ACTORS)))).toEqual({
    Ready: "FALSE Suspended",
    OperationFailed: "TRUE DeadlineExceeded",
  });
  expect(await discrepancies()).toEqual([]);
});
