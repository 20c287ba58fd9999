import { metadataOf } from "../../model/refs.js";
import { eachAtOnce } from "../at-once.js";
import { subjectOf } from "../kinds/kind.js";
import type { Entry } from "../manifest/load.js";
import { countText } from "../output/cells.js";
import type { Session } from "../session.js";
import type { Terminal } from "../terminal.js";
import { differenceText } from "./differences.js";
import { Planner, type Step } from "./plan.js";
import { inOrderOfCreation } from "./references.js";

const READS_AT_ONCE = 16;

/** Compares every object with the server's, and only then changes those that differ. */
export async function applyEntries(
  { client, attempt }: Session,
  terminal: Terminal,
  entries: readonly Entry[],
  { atespace, dryRun }: { atespace?: string; dryRun?: boolean },
): Promise<void> {
  const planner = new Planner(client, entries);
  const planned = new Map<Entry, Step | undefined>();
  await eachAtOnce(entries, READS_AT_ONCE, async (entry) => {
    planned.set(entry, await attempt(() => planner.stepFor(entry)));
    // A refused read, such as for lack of a role, would most likely repeat for every other object.
    return !terminal.failed;
  });
  const steps = inOrderOfCreation(entries).flatMap((entry) => {
    const step = planned.get(entry);
    return step ? [{ ...step, subject: subjectOf(entry.kind, metadataOf(entry.object), atespace) }] : [];
  });

  for (const step of steps) {
    const { subject, outcome, differences, obstacles } = step;
    if (dryRun) {
      const prefix = obstacles.length > 0 ? "cannot be " : outcome === "unchanged" ? "" : "would be ";
      terminal.print([
        `${subject} ${prefix}${outcomeText(step)}`,
        ...differences.map((each) => `  ${differenceText(each)}`),
      ]);
    }
    for (const obstacle of obstacles) terminal.fail(`${subject}: ${obstacle}`);
  }
  if (dryRun) return;
  if (terminal.failed) {
    terminal.note("Nothing was changed.");
    return;
  }

  let refused = 0;
  for (const step of steps) {
    const outcome = await attempt(async () => {
      await step.write?.();
      return outcomeText(step);
    }, step.subject);
    if (outcome) terminal.print(`${step.subject} ${outcome}`);
    else refused++;
  }
  if (refused > 0)
    terminal.note(`${refused} of ${countText(steps.length, "object")} failed. Mend that, and apply again.`);
}

function outcomeText({ outcome, remark }: Step): string {
  return remark ? `${outcome} (${remark})` : outcome;
}
