import type { Command } from "commander";
import { changeCommand, changeEach } from "../change.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import { hostedText, workers } from "../kinds/workers.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

const VERBS = [
  {
    verb: "cordon",
    method: "cordonWorker",
    summary: "Stop placing actors on a worker, until it is uncordoned",
    detail: "The actors that it has stay there. No registration, restart or controller lifts a cordon.",
  },
  {
    verb: "uncordon",
    method: "uncordonWorker",
    summary: "Lift a worker's cordon",
    detail: "This does not undo a drain, or remove a taint.",
  },
] as const;

export function addCordonCommands(program: Command, terminal: Terminal): void {
  for (const { verb, method, summary, detail } of VERBS) {
    changeCommand(program, verb, workers)
      .summary(summary)
      .description(`${summary}. ${detail}`)
      .addHelpText("after", examples(`berth ${verb} worker w1`, `berth ${verb} workers w1 w2`))
      .action((kind: Kind, names: string[], _flags: unknown, command: Command) =>
        changeEach(command, terminal, kind, refsOf(kind, names), async ({ capacity }, ref) => {
          const { worker } = await capacity[method]({ worker: ref });
          return { object: worker, summary: `is ${verb}ed, and ${hostedText(worker)}` };
        }),
      );
  }
}
