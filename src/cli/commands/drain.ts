import type { Command } from "commander";
import { EVACUATION_SECONDS_MAX } from "../../model/limits.js";
import { changeCommand, changeEach } from "../change.js";
import { coldStartOption } from "../flags.js";
import { type Kind, refOf, refsOf } from "../kinds/kind.js";
import { hostedText, workers } from "../kinds/workers.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";
import { timeoutOption, timeoutSeconds, type WaitFlags } from "../waiting/flags.js";

interface Flags extends WaitFlags {
  readonly evacuate?: true;
  readonly dryRun?: true;
  readonly allowColdStart?: true;
}

export function addDrainCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "drain", workers)
    .summary("Stop placing actors on a worker for good, and move them off if asked")
    .description(
      "Stop placing actors on a worker for good. To stop that only for a while, use 'berth cordon'. Its actors stay, unless --evacuate moves them.",
    )
    .option(
      "--evacuate",
      "Suspend each actor that fits elsewhere, and resume it there. It takes one worker, and exits 1 if any actor is left.",
    )
    .addOption(timeoutOption("With --evacuate: suspend no further actor after this long."))
    .option("--dry-run", "With --evacuate: print where each actor would go, and change nothing.")
    .addOption(coldStartOption())
    .addHelpText(
      "after",
      examples(
        "berth drain worker w1",
        "berth drain worker w1 --evacuate --dry-run",
        "berth drain worker w1 --evacuate --timeout 10m",
      ),
    )
    .action((kind: Kind, names: string[], flags: Flags, command: Command) => {
      if (flags.evacuate) return evacuateOne(command, terminal, names, flags);
      // Ignoring --dry-run here would drain the worker for good.
      if (flags.dryRun || flags.allowColdStart || command.getOptionValueSource("timeout") === "cli")
        throw new UsageError("--dry-run, --timeout and --allow-cold-start need --evacuate.");
      return changeEach(command, terminal, kind, refsOf(kind, names), async ({ control }, ref) => {
        const { worker } = await control.drainWorker({ worker: ref });
        return { object: worker, summary: `is draining, and ${hostedText(worker)}` };
      });
    });
}

function evacuateOne(command: Command, terminal: Terminal, names: string[], flags: Flags): Promise<void> {
  const [name = "", ...others] = names;
  // If several were evacuated in turn, the first worker's actors could be moved onto the second.
  if (others.length > 0)
    throw new UsageError("--evacuate takes one worker: drain them all first, then evacuate each.");
  const request = {
    worker: refOf(workers, name),
    timeoutSeconds: timeoutSeconds(flags, EVACUATION_SECONDS_MAX, "--evacuate"),
    allowColdStart: flags.allowColdStart,
  };
  return withSession(command, terminal, async ({ client }) => {
    const { evacuate, printPlan } = await import("./drain-evacuate.js");
    await (flags.dryRun ? printPlan : evacuate)(client, terminal, request, flags.output);
  });
}
