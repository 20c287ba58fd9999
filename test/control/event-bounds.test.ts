import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { ClockSchema } from "../../gen/berth/store/v1/store_pb.js";
import { EVENT_AGE_MS_MAX, recordEvent } from "../../src/domain/events/events.js";
import { EVENT_RESOURCE } from "../../src/domain/events/resource.js";
import { eventKey, EVENTS } from "../../src/domain/events/tables.js";
import { Memory } from "../../src/ledger/memory.js";
import { Transaction } from "../../src/ledger/transaction.js";
import { Workspace } from "../../src/ledger/workspace.js";

test("a log keeps its last 10,000 events, and each for 30 days", () => {
  const ledger = new Transaction(new Workspace(new Memory(), create(ClockSchema), {}));
  const crash = () => recordEvent(ledger, "actor crashed", { atespace: "team" });
  const kept = () =>
    Array.from(
      { length: 10_006 },
      (_, index) => ledger.get(EVENTS, eventKey("team/notable", index + 1))?.number ?? [],
    ).flat();
  function tickAt(nowMs: number) {
    ledger.clock = { ...ledger.clock, nowMs };
    for (let due; (due = EVENT_RESOURCE.due!(ledger, { nowMs })).length > 0;) due[0].decide(ledger);
  }

  for (let count = 0; count < 10_005; count++) crash();
  tickAt(1000);
  crash();
  expect([kept().length, kept()[0]]).toEqual([10_000, 7]);
  tickAt(EVENT_AGE_MS_MAX + 999);
  expect(kept()).toEqual([10_006]);
  tickAt(EVENT_AGE_MS_MAX + 1000);
  expect(kept()).toEqual([]);
});
