import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { ClockSchema } from "../../gen/berth/store/v1/store_pb.js";
import { Activity } from "../../src/control/activity.js";

const START_MS = 1_000_000;
const totals = (placements, refusals = 0) => create(ClockSchema, { placements, refusals });
const placed = (activity, nowMs) => activity.steps(nowMs).map(({ placements }) => placements);

test("only what is new is handed in, and a tick that failed loses nothing", () => {
  const activity = new Activity(totals(100), START_MS);
  const own = { placements: 5, refusals: 2 };
  activity.addedTo(totals(100), own);
  const clock = activity.addedTo(totals(100), own);
  activity.record(clock, own, START_MS);
  expect(activity.addedTo(clock, { placements: 6, refusals: 2 })).toEqual(totals(106, 2));
  expect(activity.steps(START_MS)).toEqual([{ placements: 5, refusals: 2, startMs: START_MS }]);
});

test("quiet steps are zeros, totals that fall count nothing, and ten minutes are kept", () => {
  const activity = new Activity(totals(0), START_MS);
  const own = { placements: 0, refusals: 0 };
  activity.record(totals(7), own, START_MS);
  activity.record(totals(3), own, START_MS + 10_000);
  activity.record(totals(4), own, START_MS + 30_000);
  expect(placed(activity, START_MS + 30_000)).toEqual([7, 0, 0, 1]);
  expect(placed(activity, START_MS + 600_000)).toEqual([0, 0, 1, ...Array(57).fill(0)]);
});
