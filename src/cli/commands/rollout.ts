import { type Command, InvalidArgumentError, Option } from "commander";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { pathOf } from "../../model/refs.js";
import { atespaceOption, parsePath, type PartialRef } from "../flags.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";

const PARALLEL_DEFAULT = 4;
const PARALLEL_MAX = 64;

interface Flags extends WaitFlags {
  readonly to: PartialRef;
  readonly parallel: number;
  readonly dryRun?: true;
}

export function addRolloutCommand(program: Command, terminal: Terminal): void {
  program
    .command("rollout")
    .summary("Move a template's actors and warm pools to another template")
    .description(
      "Move a template's warm pools and actors to another template, a few at a time. Each actor keeps its files but loses its memory: a running one is suspended, and then starts afresh. At a failure the command puts back what failed, and stops. Run it again to go on.",
    )
    .argument("<template>", "The template to leave, as NAME or ATESPACE/NAME.", parsePath)
    .addOption(
      new Option("--to <template>", "The template to move to. Required.")
        .argParser(parsePath)
        .makeOptionMandatory(),
    )
    .option(
      "--parallel <count>",
      `How many actors to move at a time, up to ${PARALLEL_MAX}.`,
      parseParallel,
      PARALLEL_DEFAULT,
    )
    .option("--dry-run", "List what would be moved, and change nothing.")
    .addOption(timeoutOption("How long to wait for each suspend, each start and each step of a pool."))
    .addOption(atespaceOption())
    .allowExcessArguments(false)
    .addHelpText(
      "after",
      examples("berth rollout web-1 --to web-2 --dry-run", "berth rollout web-1 --to web-2 --parallel 8"),
    )
    .action(async (template: PartialRef, flags: Flags, command: Command) => {
      const from = { atespace: flags.atespace ?? DEFAULT_ATESPACE, ...template };
      const to = { atespace: from.atespace, ...flags.to };
      if (pathOf(from) === pathOf(to))
        throw new UsageError("--to names the same template: name the new one.");
      const { rollOut } = await import("../rollout/rollout.js");
      await withSession(command, terminal, (session) =>
        rollOut({ ...session, terminal, from, to, timeoutMs: flags.timeout }, flags),
      );
    });
}

function parseParallel(text: string): number {
  if (!/^[1-9]\d*$/.test(text) || Number(text) > PARALLEL_MAX)
    throw new InvalidArgumentError(`Write a whole number from 1 to ${PARALLEL_MAX}.`);
  return Number(text);
}
