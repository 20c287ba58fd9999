import type { Command } from "commander";
import { changeEach } from "../change.js";
import { kindArgument, outputOption } from "../flags.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import { workers } from "../kinds/workers.js";
import { parseTaint, taintsText, type TaintTerm, withTerm } from "../taints.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

type TaintChange = TaintTerm & { readonly removal: boolean };

export function addTaintCommand(program: Command, terminal: Terminal): void {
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
