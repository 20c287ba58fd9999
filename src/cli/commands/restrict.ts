import type { Command } from "commander";
import { changeCommand, changeEach } from "../change.js";
import { kindArgument, outputOption } from "../flags.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import { hostedText, workers } from "../kinds/workers.js";
import { parseTaint, taintsText, type TaintTerm, withTerm } from "../taints.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

type TaintChange = TaintTerm & { readonly removal: boolean };

const SWITCHES = [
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

/** Adds taint, cordon and uncordon. They keep actors off a worker and, unlike a drain, can be undone. */
export function addRestrictCommands(program: Command, terminal: Terminal): void {
  addTaintCommand(program, terminal);
  for (const { verb, method, summary, detail } of SWITCHES) {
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

function addTaintCommand(program: Command, terminal: Terminal): void {
  program
    .command("taint")
    .summary("Add or remove a worker's taints")
    .description(
      "Add, replace or remove taints, all in one change. A tainted worker takes only actors whose template tolerates each taint. The actors that it has stay there.",
    )
    .addArgument(kindArgument(workers))
    .argument("<name>", "The worker's name.")
    .argument(
      "<taint...>",
      "KEY=VALUE or KEY adds a taint, and KEY- removes one. The effect :NoSchedule may be left out.",
      parseChange,
    )
    .addOption(outputOption())
    .addHelpText("after", examples("berth taint worker w1 gpu=a100", "berth taint worker w1 gpu- spot"))
    .action((kind: Kind, name: string, changes: TaintChange[], _flags: unknown, command: Command) =>
      changeEach(command, terminal, kind, refsOf(kind, [name]), async ({ capacity }, ref) => {
        const { worker } = await capacity.taintWorker({
          worker: ref,
          add: changes.filter(({ removal }) => !removal),
          remove: changes.flatMap(({ removal, key }) => (removal ? key : [])),
        });
        const summary = worker?.taints.length ? `is tainted ${taintsText(worker.taints)}` : "has no taints";
        return { object: worker, summary };
      }),
    );
}

function parseChange(text: string, earlier: TaintChange[] = []): TaintChange[] {
  const removal = text.endsWith("-");
  return withTerm(earlier, { ...parseTaint(removal ? text.slice(0, -1) : text), removal });
}
