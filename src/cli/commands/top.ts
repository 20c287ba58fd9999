import type { Command } from "commander";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { reasonOf } from "../../client/errors.js";
import { candidateOf, isFull } from "../../model/candidate.js";
import { poolOption, selectorOption } from "../filter.js";
import { atespaceOption, classOption, kindArgument, outputOption } from "../flags.js";
import { actors } from "../kinds/actors.js";
import type { Kind } from "../kinds/kind.js";
import { classColumn, namedUsage, stateColumn, taintsColumn, usageText, workers } from "../kinds/workers.js";
import { checkListing, layoutOf, type ListingFlags, pagesOf } from "../listing.js";
import { orNone } from "../output/cells.js";
import { printResources } from "../output/resources.js";
import type { Column } from "../output/table.js";
import { type Session, withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { printActorUse } from "./top-actors.js";

const columns: Column<Worker>[] = [
  classColumn,
  stateColumn,
  { title: "ACTORS", cell: (worker) => usageText(worker, "slots") },
  { title: "CPU", cell: (worker) => usageText(worker, "cpu") },
  { title: "MEMORY", cell: (worker) => usageText(worker, "memory") },
  { title: "POOL", wide: true, cell: (worker) => worker.workerPool },
  { title: "NODE", wide: true, cell: (worker) => worker.nodeName },
  taintsColumn,
  {
    title: "OTHER",
    wide: true,
    cell: (worker) =>
      orNone(
        namedUsage(worker)
          .map((each) => each.join("="))
          .join(","),
      ),
  },
];

async function fullColumn({ client }: Session): Promise<Column<Worker>> {
  const { agentsRequired } = await client.survey.summarizeFleet({}).catch((error: unknown) => {
    // An agent may read its own worker but not the fleet, and the flag does not bear on a worker that has an agent.
    if (reasonOf(error) === "PERMISSION_DENIED") return { agentsRequired: false };
    throw error;
  });
  return {
    title: "FULL",
    wide: true,
    cell: (worker) => (isFull(candidateOf(worker, agentsRequired)) ? "yes" : "no"),
  };
}

export function addTopCommand(program: Command, terminal: Terminal): void {
  program
    .command("top")
    .summary("Show what is booked on workers, or what actors really use")
    .description(
      "For workers, show the slots, cpu and memory that are booked, against their capacity. For running actors, show the cpu, memory and disk that their agents measure.\n\nA percentage is rounded, but is 0% only when nothing is booked and 100% only when everything is. More than the capacity shows as 'over'.",
    )
    .addArgument(kindArgument(workers, actors))
    .argument("[name...]", "Show only those with these names.")
    .addOption(atespaceOption())
    .addOption(selectorOption())
    .addOption(poolOption())
    .addOption(classOption("Select the workers of this class, or the actors whose template has it."))
    .addOption(outputOption())
    .addHelpText("after", examples("berth top workers --sandbox-class gvisor", "berth top actors -a team-a"))
    .action((kind: Kind, names: string[], flags: ListingFlags, command: Command) => {
      const listing = { kind, names, flags };
      checkListing(listing);
      return withSession(command, terminal, async (session) => {
        if (kind === actors) return printActorUse(session, terminal, listing);
        const shown = flags.output === "wide" ? [...columns, await fullColumn(session)] : columns;
        return printResources(terminal, kind, pagesOf(session, listing), {
          ...layoutOf(listing),
          columns: shown,
        });
      });
    });
}
