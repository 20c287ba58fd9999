import { expect } from "vitest";
import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { populate, resume, test } from "./support.js";

const the = (ledger, table) =>
  table === "actors" ? ledger.get(table, { scope: "default", name: "a0" }) : ledger.fleet.all(table)[0];
const lose = (table) => (ledger) => ledger.remove(table, the(ledger, table));
const alter = (table, status) => (ledger) => {
  const record = the(ledger, table);
  ledger.put(table, { ...record, status: { ...record.status, ...status } });
};
const microvm = { $typeName: "ateapi.SandboxRuntime", sandboxClass: "microvm" };

test.for([
  ["a lost assignment", lose("assignments"), "has no assignment for it"],
  ["a lost actor", lose("actors"), "which is not there"],
  ["a lost worker", lose("workers"), "its assignments remain"],
  ["a lost template", lose("templates"), "its template default/web does not exist"],
  ["a lost atespace", lose("atespaces"), "its atespace does not exist"],
  ["a wrong count of actors", lose("usage"), "off by -2"],
  ["a wrong sum", alter("workers", { allocated: undefined }), "its assignments sum to 1 slots"],
  ["an actor on another class", alter("workers", { defaultRuntime: microvm }), "needs class gvisor"],
  ["mixed runtimes", alter("workers", { restorableRuntimes: [microvm] }), "more than one class"],
  [
    "a suspended actor on a worker",
    alter("actors", { state: ActorState.SUSPENDED }),
    "is SUSPENDED with worker w1",
  ],
  [
    "a state in between with no deadline",
    alter("actors", { state: ActorState.RESUMING }),
    "with no deadline",
  ],
  [
    "a running actor on no worker",
    alter("actors", { workerAssignment: undefined }),
    "is RUNNING with no worker",
  ],
])("the check finds %s", async ([, damage, message], { open }) => {
  const { writer, discrepancies } = await open();
  await writer.decide(populate());
  await writer.decide(resume("a0"));
  expect(await discrepancies()).toEqual([]);

  await writer.decide(damage);
  expect((await discrepancies()).map((each) => each.message).join("\n")).toContain(message);
});
