import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import { type Event, ListActorEventsResponseSchema } from "../../../gen/berth/v1/event_pb.js";
import { listPages } from "../../client/pages.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import {
  atespaceOption,
  type CommonFlags,
  kindArgument,
  nonEmpty,
  outputOption,
  parseCount,
} from "../flags.js";
import { actors } from "../kinds/actors.js";
import type { Kind } from "../kinds/kind.js";
import { workers } from "../kinds/workers.js";
import { orNone, timeText } from "../output/cells.js";
import { isDocumentFormat, printDocument } from "../output/document.js";
import { align } from "../output/table.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

const SHOWN_DEFAULT = 100;

interface Flags extends CommonFlags {
  readonly tail: number;
}

export function addEventsCommand(program: Command, terminal: Terminal): void {
  program
    .command("events")
    .summary("Show what has happened to actors or workers, and why")
    .description(
      "Show what has happened in the last 30 days to an atespace's actors, or to workers, oldest first. With no kind it shows actors. A busy fleet keeps only some of the routine events.",
    )
    .addArgument(kindArgument(actors, workers).argOptional())
    .argument("[name]", "Show only this actor's or worker's events. It need not exist any more.", nonEmpty)
    .addOption(atespaceOption())
    .option("--tail <count>", "How many of the latest events to show.", parseCount, SHOWN_DEFAULT)
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples("berth events -a team-a", "berth events actor a1", "berth events worker w1"),
    )
    .action((kind: Kind | undefined, name: string | undefined, flags: Flags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const { atespace = DEFAULT_ATESPACE, tail, output } = flags;
        const request = { name, options: { pageSize: Math.min(tail, 999) + 1 } };
        const pages =
          kind === workers
            ? listPages(client.events.listWorkerEvents, request)
            : listPages(client.events.listActorEvents, { ...request, atespace });
        const latest: Event[] = [];
        for await (const page of pages) if (latest.push(...page.events) > tail) break;
        const events = latest.slice(0, tail).reverse();

        if (latest.length > tail) terminal.note("There are earlier events: raise --tail to see them.");
        if (isDocumentFormat(output))
          await printDocument(
            terminal,
            output,
            ListActorEventsResponseSchema,
            create(ListActorEventsResponseSchema, { events }),
          );
        else if (events.length > 0) terminal.print(align(rowsOf(events, kind !== workers)));
        else if (latest.length === 0) terminal.note("No events.");
      }),
    );
}

function rowsOf(events: readonly Event[], withActor: boolean): string[][] {
  return [
    ["TIME", ...(withActor ? ["ACTOR"] : []), "WORKER", "EVENT", "WHY"],
    ...events.map(({ time, actor, worker, kind, reason, message }) => [
      timeText(time),
      ...(withActor ? [orNone(actor)] : []),
      orNone(worker),
      kind,
      orNone([reason, message].filter(Boolean).join(": ")),
    ]),
  ];
}
