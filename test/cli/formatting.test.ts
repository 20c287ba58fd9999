import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { expect, onTestFinished, test, vi } from "vitest";
import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { MoveState, WorkerSchema } from "../../gen/ateapi/worker_pb.js";
import { ErrorInfoSchema } from "../../gen/google/rpc/error_details_pb.js";
import { describeFailure } from "../../src/cli/failure.js";
import { usageText } from "../../src/cli/kinds/workers.js";
import { ageText, enumText, labelsText, sizeText } from "../../src/cli/output/cells.js";
import { tallyText } from "../../src/cli/output/moves.js";
import { align } from "../../src/cli/output/table.js";
import { withoutPasswords } from "../../src/cli/terminal.js";
import { toResources } from "../../src/model/size.js";

test.for([
  ["any_state", /^no\. Use --any-state /],
  ["allow_cold_start", /^no\. Use --allow-cold-start /],
  ["allow_older", /^no\. Use --allow-older /],
  ["empty", /^no\. Use --empty /],
  ["of_a_newer_server", /^no$/],
])("the hint for the option %s does not depend on the server's wording", ([option, expected]) => {
  const detail = { desc: ErrorInfoSchema, value: { reason: "ANY", metadata: { option } } };
  const error = new ConnectError("no", Code.FailedPrecondition, undefined, [detail]);
  expect(describeFailure(error, "server:1", false)).toMatch(expected);
});

test("usage is booked against capacity, or a dash where there is neither", () => {
  const amounts = (actors: number, quantity: string) => ({
    actors,
    resources: { limits: [{ name: "cpu", quantity }] },
  });
  const worker = create(WorkerSchema, {
    status: { allocated: amounts(2, "2.5"), capacity: amounts(3, "2") },
  });
  const cells = ["slots", "cpu", "memory"].map((resource) => usageText(worker, resource));
  expect(cells).toEqual(["2/3 (67%)", "2500m/2 (over)", "-"]);
});

test.for([
  [-5, "0s"],
  [119, "119s"],
  [120, "2m"],
  [7199, "119m"],
  [7200, "2h"],
  [172_800, "2d"],
])("an age of %i seconds is %s", ([seconds, expected]) => {
  vi.setSystemTime(1e12);
  onTestFinished(() => void vi.useRealTimers());
  expect(ageText(timestampFromMs(1e12 - 1000 * seconds))).toBe(expected);
});

test("a cell is never empty, and an unknown enum value is its number", () => {
  expect([labelsText(), sizeText(undefined), enumText(ActorState, 0)]).toEqual(["-", "-", "-"]);
  expect(labelsText({ b: "2", a: "1" })).toBe("a=1,b=2");
  expect(sizeText(toResources({ slots: 1, cpu: 0n, memory: 2n ** 30n * 10n ** 9n }))).toBe("memory=1Gi");
  expect(enumText(ActorState, 99)).toBe("99");
});

test("columns line up after escaping, and later rows line up with earlier ones", () => {
  const widths: number[] = [];
  const rows = [
    ["A", "B"],
    ["x\n", ""],
  ];
  expect(align(rows, widths)).toEqual(["A     B", "x\\n"]);
  expect(align([["y", "z"]], widths)).toEqual(["y     z"]);
});

test("an evacuation's tally names losses and failures only when there are some", () => {
  const tally = (evacuation) => tallyText(create(WorkerSchema, { status: { evacuation } }));
  expect(tally({ moved: 2, remaining: 1 })).toBe("2 moved, 1 remaining");
  expect(tally({ moved: 2, movedWithLoss: 1, moves: [{ state: MoveState.FAILED }] })).toBe(
    "2 moved (1 with a loss), 0 remaining, 1 failed",
  );
});

test("a password is hidden in either place that a URL can hold it", () => {
  expect(withoutPasswords("postgres://me:p@ss@db/x?password=word&a=b")).toBe(
    "postgres://me:***@db/x?password=***&a=b",
  );
});
