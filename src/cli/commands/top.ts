import type { Command } from "commander";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { poolOption, selectorOption } from "../filter.js";
import { classOption, kindArgument, outputOption } from "../flags.js";
import type { Kind } from "../kinds/kind.js";
import { classColumn, stateColumn, taintsColumn, usageText, workers } from "../kinds/workers.js";
import { layoutOf, type ListingFlags, pagesOf } from "../listing.js";
import { printResources } from "../output/resources.js";
import type { Column } from "../output/table.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

const columns: Column<Worker>[] = [
  classColumn,
  stateColumn,
  { title: "ACTORS", cell: (worker) => usageText(worker, "slots") },
  { title: "CPU", cell: (worker) => usageText(worker, "cpu") },
  { title: "MEMORY", cell: (worker) => usageText(worker, "memory") },
  { title: "POOL", wide: true, cell: (worker) => worker.workerPool },
  { title: "NODE", wide: true, cell: (worker) => worker.nodeName },
  taintsColumn,
];

export function addTopCommand(program: Command, terminal: Terminal): void {
  program
    .command("top")
    .summary("Show what is booked on each worker, against its capacity")
    .description(
      "Show what is booked on each worker, against its capacity. These are bookings, not measured use.",
    )
    .addArgument(kindArgument(workers))
    .argument("[name...]", "only these")
    .addOption(selectorOption())
    .addOption(poolOption())
    .addOption(classOption("only workers of this class"))
    .addOption(outputOption())
    .addHelpText("after", examples("berth top workers", "berth top workers --sandbox-class gvisor"))
    .action((kind: Kind, names: string[], flags: ListingFlags, command: Command) => {
      const listing = { kind, names, flags };
      return withSession(command, terminal, (session) =>
        printResources(terminal, kind, pagesOf(session, listing), { ...layoutOf(listing), columns }),
      );
    });
}
