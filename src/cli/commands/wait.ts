import { type Command, Option } from "commander";
import { changeCommand, changeEach } from "../change.js";
import { actors } from "../kinds/actors.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import { workers } from "../kinds/workers.js";
import type { Terminal } from "../terminal.js";
import { examples, oneOf, UsageError } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";
import { type Goal, GOALS } from "../waiting/goals.js";
import { until } from "../waiting/until.js";

type Flags = WaitFlags & { readonly for: keyof typeof GOALS };

export function addWaitCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "wait", actors, workers)
    .summary("Wait for an actor or a worker to reach a state")
    .description(
      "Wait for an actor to be ready, suspended or deleted, or for a worker to be registered. The worker need not exist yet. The command changes nothing, and reconnects if the server restarts.\n\nIt exits 1 at the timeout. A wait for ready or suspended fails at once if the actor is missing or CRASHED or its last operation failed, and a wait for ready also if its worker has no agent. A failed resume that left the actor SUSPENDED, and not paused, still counts as suspended.",
    )
    .addOption(
      new Option("--for <goal>", "What to wait for. Required.")
        .choices(Object.keys(GOALS))
        .makeOptionMandatory(),
    )
    .addOption(timeoutOption("How long to wait for each name."))
    .addHelpText(
      "after",
      examples("berth wait actor a1 --for ready --timeout 30s", "berth wait worker w1 --for registered"),
    )
    .action(async (kind: Kind, names: string[], flags: Flags, command: Command) => {
      const goal: Goal = GOALS[flags.for];
      if (goal.kind !== kind) {
        const fitting = Object.entries(GOALS).flatMap(([name, each]) => (each.kind === kind ? [name] : []));
        throw new UsageError(`${kind.plural} are never ${flags.for}: use --for ${oneOf(fitting)}.`);
      }
      // To a watch, an empty name means every object.
      if (names.includes("")) throw new UsageError("a name is empty: give one.");
      await changeEach(command, terminal, kind, refsOf(kind, names, flags.atespace), async (client, ref) => ({
        object: await until(client, terminal, ref, goal, flags.timeout),
        summary: `is ${flags.for}`,
      }));
    });
}
