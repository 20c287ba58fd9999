import { fromBinary } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import type { ToServer } from "../../src/agent/messages.js";
import { Reconciler } from "../../src/agent/reconcile/reconciler.js";
import {
  AttachResponseSchema,
  create,
  type Driver,
  SandboxGoal,
  SandboxSchema,
  type Snapshots,
  SnapshotSearchSchema,
  SyncedSchema,
} from "../../src/index.js";

/** Asks a reconciler for a search under a fake clock, and gives the messages that it sends. */
function searchWith(search: Snapshots["search"]) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const sent: ToServer[] = [];
  const reconciler = new Reconciler({ snapshots: { search } } as Driver, console, new Map());
  reconciler.connect((_, message) => sent.push(message));
  reconciler.receive({ case: "search", value: create(SnapshotSearchSchema, { id: "s1" }) });
  return sent;
}

test("a search reports its progress, and is given up after an hour", async () => {
  const search = vi.fn<NonNullable<Snapshots["search"]>>(() => new Promise(() => undefined));
  const sent = searchWith(search);
  const [, signal, advanced] = search.mock.calls[0];
  await vi.advanceTimersByTimeAsync(59 * 60_000);
  advanced!();
  expect([sent, signal.aborted]).toEqual([[{ case: "progress", value: { subject: "s1" } }], false]);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(sent[1].value).toEqual({ id: "s1", error: "the search was given up after 60 minutes" });
  expect(signal.aborted).toBe(true);
});

test("an error with no message is not reported as success, and leaves no timer", async () => {
  const sent = searchWith(() => Promise.reject(new Error()));
  await vi.advanceTimersByTimeAsync(0);
  expect(sent).toEqual([{ case: "search", value: { id: "s1", error: expect.stringMatching(/./) } }]);
  expect(vi.getTimerCount()).toBe(0);
});

test("a message or a goal from a newer server is ignored", () => {
  const send = vi.fn();
  const driver = {
    start: vi.fn(() => new Promise(() => undefined)),
    snapshots: { listLocal: async () => [] },
  };
  const reconciler = new Reconciler(driver as unknown as Driver, console, new Map());
  reconciler.connect(send);
  reconciler.receive({ case: "synced", value: create(SyncedSchema) });
  // Field 99, which is an empty message.
  reconciler.receive(fromBinary(AttachResponseSchema, Uint8Array.of(0x9a, 0x06, 0)).message);
  const want = (goal: number) =>
    reconciler.receive({ case: "sandbox", value: create(SandboxSchema, { id: "s", goal }) });
  want(99);
  expect([send.mock.calls, driver.start.mock.calls]).toEqual([[], []]);
  want(SandboxGoal.RUNNING);
  expect(driver.start).toHaveBeenCalledOnce();
});
