import type { Command } from "commander";
import { changeCommand, changeEach } from "../change.js";
import {
  classOption,
  parseCount,
  quantityOption,
  resourceOption,
  resourcesOf,
  type SizeFlags,
} from "../flags.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import { workers } from "../kinds/workers.js";
import { countText } from "../output/cells.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

interface Flags extends SizeFlags {
  readonly sandboxClass: string;
  readonly actors: number;
}

export function addRegisterCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "register", workers)
    .summary("Report a worker's sandbox class and capacity")
    .description(
      "Report a worker's sandbox class and capacity, as its agent would. The first report fixes the class for good. A later one replaces the whole capacity, so a resource that it leaves out becomes none.",
    )
    .addOption(classOption("The worker's sandbox class, such as gvisor. Required.").makeOptionMandatory())
    .requiredOption("--actors <count>", "How many actors it can host. Required.", parseCount)
    .addOption(quantityOption("cpu", "The cpu that it offers"))
    .addOption(quantityOption("memory", "The memory that it offers"))
    .addOption(resourceOption("A count of another resource that it offers"))
    .addHelpText(
      "after",
      examples("berth register worker w1 --sandbox-class gvisor --actors 8 --cpu 4 --memory 8Gi"),
    )
    .action((kind: Kind, names: string[], flags: Flags, command: Command) =>
      changeEach(command, terminal, kind, refsOf(kind, names), async ({ workerService }, ref) => {
        const { sandboxClass, actors } = flags;
        const resources = resourcesOf(flags);
        const { worker } = await workerService.registerWorker({
          worker: ref,
          capacity: { actors, resources },
          defaultRuntime: { sandboxClass },
        });
        const amounts = resources?.limits.map(({ name, quantity }) => `${quantity} ${name}`) ?? [];
        const capacity = [countText(actors, "slot"), ...amounts].join(", ");
        return { object: worker, summary: `registered: class ${sandboxClass}, ${capacity}` };
      }),
    );
}
