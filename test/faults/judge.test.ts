import { expect, test } from "vitest";
import { stallMs } from "./figures.js";
import {
  type Call,
  type Change,
  type Fault,
  GRACE_MS,
  type History,
  PROBE,
  type Version,
} from "./history.js";
import { judge, type RuleName } from "./judge.js";

function version(kind: Version["kind"], name: string, number: number, fields: Partial<Version>): Version {
  return {
    kind,
    name,
    uid: `uid-${name}`,
    version: number,
    digest: `${name}@${number}`,
    state: "",
    ...fields,
  };
}

const worker = (number: number, fields = {}) =>
  version("worker", "w", number, { sandboxClass: "red", slots: 1, connected: true, ...fields });
const actor = (name: string, number: number, state: string, fields = {}) =>
  version("actor", name, number, { state, sandboxClass: "red", ...fields });
const on = (sandboxId: string) => ({ host: "w", sandboxId });
const UNAVAILABLE = { code: "Unavailable", reason: "STORE_UNAVAILABLE", message: "no store" };

/** One slot, which `a` has and then `b`. The suspend of `a` fails, and commits all the same. */
function story() {
  const log = [
    worker(1, { sandboxClass: undefined }),
    worker(2),
    actor("a", 1, "SUSPENDED"),
    actor("b", 1, "SUSPENDED"),
    worker(3, { allocated: 1 }),
    actor("a", 2, "RUNNING", on("a1")),
    worker(4),
    actor("a", 3, "SUSPENDED"),
    worker(5, { allocated: 1 }),
    actor("b", 2, "RUNNING", on("b1")),
  ];
  const calls: Call[] = [
    { verb: "register", subject: "w", sandboxClass: "red", startMs: 1, endMs: 2, result: log[1] },
    { verb: "resume", subject: "a", startMs: 4, endMs: 6, result: log[5] },
    { verb: "suspend", subject: "a", effect: "stops", startMs: 6.5, endMs: 7, error: UNAVAILABLE },
    { verb: "resume", subject: "b", startMs: 8, endMs: 10, result: log[9] },
    { verb: PROBE, subject: "p", startMs: 21, endMs: 22, error: UNAVAILABLE },
  ];
  return { log, calls };
}

/** The history that honest watchers, agents and a store would give of a story. */
function tell({ log, calls }: ReturnType<typeof story>): History {
  const changes = log.map((object, index): Change => ({
    object,
    revision: index + 1,
    seenMs: index + 1,
    deleted: false,
  }));
  return {
    calls,
    watches: ["first", "second"].flatMap((watcher) =>
      (["worker", "actor"] as const).map((kind) => ({
        watcher,
        kind,
        changes: changes.filter(({ object }) => object.kind === kind),
      })),
    ),
    runs: [
      { worker: "w", sandboxId: "a1", actorUid: "uid-a", startMs: 5, stopMs: 7 },
      { worker: "w", sandboxId: "b1", actorUid: "uid-b", startMs: 9 },
    ],
    faults: [{ kind: "full disk", victims: [0], startMs: 19, fullMs: 20, liftedMs: 30, endMs: 31 }],
    incidents: [],
    ending: { objects: [...new Map(log.map((each) => [each.uid, each])).values()], discrepancies: [] },
  };
}

/** `before` falsifies what happened, and `after` what was recorded of it. */
interface Plant {
  readonly says: RegExp;
  before?(happened: ReturnType<typeof story>): unknown;
  after?(history: History): unknown;
}

const answer = (result: Version, fields = {}): Call => ({
  verb: "call",
  subject: result.name,
  startMs: 11,
  endMs: 12,
  result,
  ...fields,
});
const during = (fields: Partial<Fault>) => (history: History) =>
  history.faults.push({ kind: "test", victims: [0], startMs: 40, liftedMs: 50, endMs: 51, ...fields });
const failure =
  (error: Call["error"], fields = {}) =>
  (happened: ReturnType<typeof story>) =>
    happened.calls.push({ verb: "call", subject: "a", startMs: 41, endMs: 45, error, ...fields });
const BROKEN_LINK = { code: "Unavailable", message: "a broken link" };
const HUNG_UP = { code: "Canceled", message: "a hang-up" };
const loseActor = ({ log }: ReturnType<typeof story>) =>
  (log[7] = actor("a", 3, "CRASHED", { reason: "WorkerLost" }));
const claimedBy = (claimId?: string) => ({ pool: "p", claimId });
const withGpus = (...hosts: string[]) =>
  hosts.map((host, index) => actor(`g${index}`, 1, "RUNNING", { sandboxClass: "microvm", host }));
const secondWatch = ({ watches }: History) => watches[3]!.changes;

const PLANTS: Record<RuleName, Record<string, Plant>> = {
  "no acknowledged write is lost": {
    "an answer that never reached the log": {
      before: ({ calls }) => calls.push(answer(actor("b", 3, "SUSPENDED"))),
      says: /actor b .* version 3\), which is not in the log/,
    },
    "an answer whose version another write took": {
      before: ({ calls }) => calls.push(answer(actor("b", 2, "RUNNING", { digest: "other" }))),
      says: /not in the log/,
    },
    "a deletion that did not happen": {
      before: ({ calls, log }) => calls.push(answer(log[9]!, { effect: "deletes" })),
      says: /not in the log/,
    },
    "a version that is missing from the log": {
      before: ({ log }) => log.splice(6, 1),
      says: /version 5\) follows .* version 3/,
    },
    "a write that is logged but not stored": {
      after: ({ ending }) => ending!.objects.splice(1, 1),
      says: /log ends with actor a .* the store has none/,
    },
  },
  "no answer is older than an earlier one": {
    "a read from a replica that lags": {
      before: ({ calls, log }) => calls.push(answer(log[3]!)),
      says: /version 1\), though it began after an answer with version 2/,
    },
  },
  "no class changes": {
    "a worker that takes another class": {
      before: ({ log }) => log.push(worker(6, { allocated: 1, sandboxClass: "blue" })),
      says: /class blue, after red/,
    },
    "a worker that loses its class": {
      before: ({ log }) => log.push(worker(6, { allocated: 1, sandboxClass: undefined })),
      says: /class undefined, after red/,
    },
    "two winners of one race": {
      before: ({ calls, log }) => calls.push(answer(log[8]!, { sandboxClass: "blue" })),
      says: /report of class blue was accepted/,
    },
    "an actor on a worker of another class": {
      before: ({ log }) => (log[9] = { ...log[9]!, sandboxClass: "blue" }),
      says: /not of class blue/,
    },
  },
  "no slot is sold twice": {
    "a sum beyond the capacity": {
      before: ({ log }) => (log[4] = worker(3, { allocated: 2 })),
      says: /booked 2 of 1/,
    },
    "two actors in one slot, behind a sum that looks right": {
      before: ({ log }) => log.push(...log.splice(7, 1)),
      says: /makes 2 actors in the 1 slots/,
    },
    "a start before the last sandbox has stopped": {
      after: ({ runs }) => (runs[0]!.stopMs = 9.5),
      says: /b1 started while every slot/,
    },
    "one actor in two sandboxes": {
      after: ({ runs }) => runs.push({ ...runs[1]!, sandboxId: "b2", startMs: 11, stopMs: 12 }),
      says: /b2 started while its actor ran in another/,
    },
  },
  "no quota or named resource is exceeded": {
    "one actor more than the quota": {
      before: ({ log }) => log.push(...withGpus("m0", "m0", "m1", "m1", "m1")),
      says: /5 GPUs are booked/,
    },
    "one more than a worker has": {
      before: ({ log }) => log.push(...withGpus("m0", "m0", "m0")),
      says: /m0 has more than its 2 GPUs/,
    },
  },
  "a claim has one actor": {
    "two actors for one id": {
      before: ({ log }) => log.push(...["c", "d"].map((name) => actor(name, 1, "SUSPENDED", claimedBy("x")))),
      says: /claim x got actor d .* while it had actor c/,
    },
    "one actor for two ids": {
      before: ({ log }) =>
        log.push(actor("c", 1, "SUSPENDED", claimedBy("x")), actor("c", 2, "SUSPENDED", claimedBy("y"))),
      says: /passed from claim x to y/,
    },
    "a claimed actor that goes back": {
      before: ({ log }) =>
        log.push(actor("c", 1, "SUSPENDED", claimedBy("x")), actor("c", 2, "SUSPENDED", claimedBy())),
      says: /passed from claim x to its pool/,
    },
    "an answer with an actor that is still the pool's": {
      before: ({ calls }) =>
        calls.push(answer(actor("c", 1, "RUNNING", claimedBy()), { subject: "p", claimId: "x" })),
      says: /claim x was answered with actor c/,
    },
  },
  "every watcher sees the same order": {
    "two changes swapped": {
      after: (history) => secondWatch(history).unshift(...secondWatch(history).splice(1, 1)),
      says: /second went back/,
    },
    "a change skipped": { after: (history) => secondWatch(history).splice(2, 1), says: /second saw actor a/ },
    "a change repeated": {
      after: (history) => secondWatch(history).push(secondWatch(history).at(-1)!),
      says: /where the first saw nothing/,
    },
    "a watcher that is stuck": { after: (history) => secondWatch(history).pop(), says: /second saw nothing/ },
  },
  "no fault evicts an actor": {
    "a crash, though a suspend was asked for": {
      before: loseActor,
      says: /crashed: WorkerLost/,
    },
    "a crash after the loss of another worker's agent": {
      before: loseActor,
      after: during({ lost: { workers: ["other"], atMs: -GRACE_MS } }),
      says: /crashed: WorkerLost/,
    },
    "a crash with no grace": {
      before: loseActor,
      after: during({ lost: { workers: ["w"], atMs: 0 } }),
      says: /crashed: WorkerLost/,
    },
    "a crash that blames a deletion which nobody sent": {
      before: ({ log }) => (log[7] = actor("a", 3, "CRASHED", { reason: "WorkerDeleted" })),
      says: /crashed: WorkerDeleted/,
    },
    "a stop that nobody asked for": { before: ({ calls }) => calls.splice(2, 1), says: /nobody had asked/ },
    "a stop during the evacuation of another worker": {
      before: ({ calls }) => (calls[2] = { ...calls[2]!, subject: "other", effect: "evacuates" }),
      says: /nobody had asked/,
    },
    "a claimed actor that goes with its pool": {
      before({ calls, log }) {
        calls[2] = { ...calls[2]!, subject: "p", effect: "deletes" };
        log[7] = actor("a", 3, "SUSPENDED", claimedBy("x"));
      },
      says: /nobody had asked/,
    },
  },
  "a crowd or a graceful restart fails no call": Object.fromEntries(
    Object.entries({
      "a failure of a client that fails over": failure(BROKEN_LINK),
      "a store that is called unavailable": failure(UNAVAILABLE),
      "a failure on a replica that was spared": failure(BROKEN_LINK, { replica: 1 }),
      "an outcome that a stopping replica left open": failure(
        { ...BROKEN_LINK, outcomeUnknown: true },
        { replica: 0 },
      ),
      "a wait that was cut before its caller hung up": failure(HUNG_UP, { hangUpMs: 100 }),
    }).map(([name, before]) => [name, { before, after: during({ harmless: true }), says: /during "test"/ }]),
  ),
  "a full disk refuses writes": {
    "a success": {
      before: ({ calls, log }) => calls.push(answer(log[8]!, { verb: PROBE, startMs: 23, endMs: 24 })),
      says: /got a success/,
    },
    "another error": {
      before: ({ calls }) => (calls[4] = { ...calls[4]!, error: { code: "Unknown", message: "ENOSPC" } }),
      says: /got ENOSPC/,
    },
    "no answer": { before: ({ calls }) => calls.pop(), says: /no write was answered/ },
  },
  "everything settles": {
    "an actor in a state in between": {
      before: ({ log }) => log.push(actor("b", 3, "SUSPENDING", on("b1"))),
      says: /still SUSPENDING/,
    },
    "an agent that stays away": {
      before: ({ log }) => log.push(worker(6, { allocated: 1, connected: false })),
      says: /not got its agent back/,
    },
    "a slot that leaked": {
      before: ({ log }) => log.push(worker(6, { slots: 2, allocated: 2 })),
      says: /2 slots for 1 actors/,
    },
    "a running actor with no sandbox": {
      after: ({ runs }) => (runs[1]!.stopMs = 11),
      says: /has no sandbox/,
    },
    "a sandbox with no actor": { after: ({ runs }) => delete runs[0]!.stopMs, says: /a1 runs for no actor/ },
    "a ledger check that fails": {
      after: ({ ending }) => ending!.discrepancies.push("worker w: wrong"),
      says: /check says: worker w: wrong/,
    },
    "no ending": { after: (history) => delete history.ending, says: /could not be read/ },
  },
  "nothing breaks": {
    "a replica that exits": { after: ({ incidents }) => incidents.push("exited"), says: /exited/ },
    "a bug in the server": {
      before: ({ calls }) =>
        calls.push({ ...calls[2]!, error: { code: "Internal", reason: "INTERNAL", message: "a bug" } }),
      says: /got a bug/,
    },
  },
};

test("a sound history passes, though a call that failed has committed", () => {
  expect(judge(tell(story()))).toEqual([]);
});

test("a crash passes if the worker's deletion was asked for", () => {
  const happened = story();
  happened.log[7] = actor("a", 3, "CRASHED", { reason: "WorkerDeleted" });
  happened.calls[2] = { ...happened.calls[2]!, subject: "w", effect: "deletes" };
  expect(judge(tell(happened))).toEqual([]);
});

test.for([
  { why: "its worker was evacuated", asked: { subject: "w", effect: "evacuates" }, fields: {} },
  { why: "its pool was scaled", asked: { subject: "p", effect: "stops" }, fields: claimedBy() },
] as const)("a stop passes if $why", ({ asked, fields }) => {
  const happened = story();
  happened.log[7] = actor("a", 3, "SUSPENDED", fields);
  happened.calls[2] = { ...happened.calls[2]!, ...asked };
  expect(judge(tell(happened))).toEqual([]);
});

test("a crash passes if the worker's agent has been gone for the grace period", () => {
  const happened = story();
  loseActor(happened);
  const history = tell(happened);
  during({ lost: { workers: ["w"], atMs: -GRACE_MS } })(history);
  expect(judge(history)).toEqual([]);
});

test("a graceful restart may see a refusal, a hang-up, and a call to the stopping replica turned away", () => {
  const happened = story();
  failure({ code: "NotFound", reason: "NOT_FOUND", message: "no such actor" })(happened);
  failure(HUNG_UP, { hangUpMs: 4 })(happened);
  failure(BROKEN_LINK, { replica: 0 })(happened);
  const history = tell(happened);
  during({ harmless: true })(history);
  expect(judge(history)).toEqual([]);
});

for (const [rule, plants] of Object.entries(PLANTS)) {
  test.for(Object.entries(plants))(`"${rule}" finds %s`, ([, { before, after, says }]) => {
    const happened = story();
    before?.(happened);
    const history = tell(happened);
    after?.(history);
    expect(judge(history)).toContainEqual({ rule, message: expect.stringMatching(says) });
  });
}

test("a stall is the longest gap between the commits of one replica that was spared", () => {
  const probes = (replica: number, ...times: number[]) =>
    times.map((endMs) => answer(worker(1), { verb: PROBE, replica, endMs }));
  const failed = { ...probes(2, 400)[0]!, result: undefined, error: UNAVAILABLE };
  const calls = [...probes(0, 990), ...probes(1, 300, 500, 700, 900), ...probes(2, 50, 200, 800), failed];
  const fault = { kind: "freeze", victims: [0], startMs: 100, liftedMs: 900, endMs: 1000 };
  expect(stallMs(calls, fault)).toBe(600);
  expect(stallMs(calls, { ...fault, victims: [0, 1, 2] })).toBeUndefined();
});
