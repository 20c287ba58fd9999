// SIMULATION_SEEDS=17 replays one seed, and SIMULATION_SEEDS=1-500 runs many. SIMULATION_STEPS sets the length
// of each run, and SIMULATION_LINES how much of its journal a failure prints.
import { expect, test, vi } from "vitest";
import { PlacementRule, PlacementRuleSchema } from "../../gen/berth/v1/fleet_pb.js";
import { heldBackBy, OBSTACLES } from "./fit.js";
import { explained } from "./placement-calls.js";
import { simulate } from "./simulate.js";

vi.mock("node:crypto", async (original) => ({
  ...(await original<object>()),
  randomUUID: (await import("./chance.js")).seededUuid,
}));
// Fake timers do not reach this module. The delay varies, so that batches fall differently.
vi.mock("node:timers/promises", async () => {
  const { pass, upTo } = await import("./chance.js");
  return { setImmediate: () => pass(upTo(2)), setTimeout: pass };
});

const SEEDS_MAX = 60;
/** A server that lacks a placement rule cannot reach them all, since it serves the waiter that the rule held back. */
const EVERY_RULE_DECIDES = [
  ...OBSTACLES.filter(({ name }) => name !== "no registration").map(({ name }) => heldBackBy(name)),
  // The class rule also keeps actors off an unregistered worker, and the index of labels off one with other labels.
  // Only `explain` shows that these two rules are there.
  ...[PlacementRule.REGISTERED, PlacementRule.SELECTOR].map(explained),
];
const HARD_CASES = [
  ...EVERY_RULE_DECIDES,
  ...["RESUMING", "RUNNING", "SUSPENDING", "REVERTING", "DELETING", "CRASHED"],
  ...["actor paused", "snapshot made durable", "worker lost", "worker benched"],
  ...["link drops", "link stalls", "agent crashes", "server crashes"],
  ...["start failed", "start hung", "save failed", "save hung"],
  ...[
    "waiter served",
    "waiter left",
    "waiter held back by the quota",
    "claim was warm",
    "claim was repeated",
    "driver resized",
  ],
  ...[
    "checkpoint succeeded",
    "fork succeeded",
    "create from a tag succeeded",
    "sweep spared a shared snapshot",
  ],
  ...["commit failed", "commit landed unacknowledged"],
];
/** About one seed in six reaches each, which is too few to ask it of a short run. */
const RARE_CASES = ["claim was cold", "resize failed", "resize hung", "resize called off", "evacuee arrived"];
const LONG_RUN_SEEDS = 100;

const chosen = process.env.SIMULATION_SEEDS;
const [first, last = first] = wholeNumbers("SIMULATION_SEEDS", "1-7");
const [steps] = wholeNumbers("SIMULATION_STEPS", "200");
const [linesShown] = wholeNumbers("SIMULATION_LINES", "60");
const seeds = Array.from({ length: last - first + 1 }, (_, index) => first + index);
const seen = new Set<string>();

function wholeNumbers(variable: string, usual: string) {
  const text = process.env[variable] ?? usual;
  if (!/^\d+(-\d+)?$/.test(text)) throw new Error(`${variable} must look like ${usual}`);
  return text.split("-").map(Number);
}

async function judgeSeed(seed: number) {
  const journal = await simulate(seed, steps);
  for (const kind of journal.seen) seen.add(kind);
  const replay = `SIMULATION_SEEDS=${seed} SIMULATION_STEPS=${steps} npx vitest run test/simulation`;
  expect(journal.violations, `${journal.lines.slice(-linesShown).join("\n")}\n\nReplay: ${replay}\n`).toEqual(
    [],
  );
}

test("the judge knows every placement rule of the API", () => {
  const published = PlacementRuleSchema.values.map(({ number }) => number).filter(Boolean);
  expect(new Set(OBSTACLES.map(({ rule }) => rule))).toEqual(new Set(published));
});

test.for(seeds)("seed %i keeps every rule under faults, and settles when they stop", (seed) =>
  judgeSeed(seed),
);

// Any change to the server deals every seed anew, so further seeds make up for a case that the usual ones miss.
test.skipIf(chosen)("between them, the seeds reach the hard cases", { timeout: 120_000 }, async () => {
  const missed = () => HARD_CASES.filter((kind) => !seen.has(kind));
  for (let seed = last + 1; seed <= SEEDS_MAX && missed().length > 0; seed++) await judgeSeed(seed);
  expect(missed()).toEqual([]);
});

if (seeds.length >= LONG_RUN_SEEDS) {
  test("a long run reaches the rare cases too", () => {
    expect([...HARD_CASES, ...RARE_CASES].filter((kind) => !seen.has(kind))).toEqual([]);
  });
}

test("a seed replays the same run, byte for byte, and another seed does not", async () => {
  const once = await simulate(first, steps >> 1);
  const other = await simulate(first + 1, steps >> 1);
  const again = await simulate(first, steps >> 1);
  expect(again.lines).toEqual(once.lines);
  expect(again.fingerprint()).toBe(once.fingerprint());
  expect(other.fingerprint()).not.toBe(once.fingerprint());
});
