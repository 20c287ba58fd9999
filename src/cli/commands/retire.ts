import type { Command } from "commander";
import { RetireWorkersResponseSchema } from "../../../gen/berth/v1/capacity_pb.js";
import { type Filter, poolOption, selectorOption } from "../filter.js";
import { classOption, type CommonFlags, kindArgument, outputOption, parseCount } from "../flags.js";
import type { Kind } from "../kinds/kind.js";
import { workers } from "../kinds/workers.js";
import { isDocumentFormat, printDocument } from "../output/document.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

interface Flags extends CommonFlags, Filter {
  readonly count: number;
}

export function addRetireCommand(program: Command, terminal: Terminal): void {
  program
    .command("retire")
    .summary("Pick idle workers, and drain them so that they can be removed")
    .description(
      "Pick workers that host no actor and hold no actor's only snapshot, make them DRAINING, and print their names. If too few are idle, none is retired.",
    )
    .addArgument(kindArgument(workers))
    .addOption(classOption("The sandbox class of the workers. Required.").makeOptionMandatory())
    .requiredOption("--count <count>", "How many workers to retire. Required.", parseCount)
    .addOption(poolOption())
    .addOption(selectorOption())
    .addOption(outputOption())
    .addHelpText("after", examples("berth retire workers --sandbox-class gvisor --count 3"))
    .action((_kind: Kind, { sandboxClass, count, pool, selector, output }: Flags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const request = { sandboxClass, count, workerPool: pool, labelSelector: selector?.text };
        const retired = await client.capacity.retireWorkers(request);
        if (isDocumentFormat(output))
          await printDocument(terminal, output, RetireWorkersResponseSchema, retired);
        else terminal.print(retired.names);
      }),
    );
}
