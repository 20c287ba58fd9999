import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type Command, Option } from "commander";
import { type AtespaceUsage, GetUsageResponseSchema } from "../../../gen/berth/v1/usage_pb.js";
import { listPages } from "../../client/pages.js";
import { CPU_AND_MEMORY, isNamedResource } from "../../model/size.js";
import { wholeSeconds } from "../actor-settings.js";
import { nonEmpty } from "../flags.js";
import { atespaces } from "../kinds/atespaces.js";
import { refOf } from "../kinds/kind.js";
import { timeText } from "../output/cells.js";
import { type DocumentFormat, isDocumentFormat, printDocument } from "../output/document.js";
import { align } from "../output/table.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

const GIB = 2 ** 30;

interface Flags {
  readonly atespace?: string;
  readonly since?: number;
  readonly output?: "table" | "csv" | DocumentFormat;
}

export function addUsageCommand(program: Command, terminal: Terminal): void {
  program
    .command("usage")
    .summary("Show what each atespace has booked over time")
    .description(
      "Show what each atespace has booked over time: actors, cpu, memory and other resources, each multiplied by the seconds for which it was booked.",
    )
    .option("-a, --atespace <name>", "Show only this atespace.", nonEmpty)
    .option(
      "--since <duration>",
      "How far back to count, such as 24h. The count begins at the start of that hour. By default all time is counted.",
      wholeSeconds,
    )
    .addOption(
      new Option("-o, --output <format>", "How to print the result.").choices([
        "table",
        "csv",
        "json",
        "yaml",
      ]),
    )
    .addHelpText("after", examples("berth usage --since 24h", "berth usage -a team-a --since 30d -o csv"))
    .action(({ atespace, since: secondsBack, output }: Flags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const since =
          secondsBack === undefined ? undefined : timestampFromMs(Date.now() - 1000 * secondsBack);
        const usage: AtespaceUsage[] = [];
        for await (const page of listPages(client.usage.getUsage, { atespace, since }))
          usage.push(...page.usage);
        // A name that is mistyped must not look like an atespace that used nothing.
        if (atespace && usage.length === 0) await atespaces.get(client, refOf(atespaces, atespace));

        if (isDocumentFormat(output))
          await printDocument(
            terminal,
            output,
            GetUsageResponseSchema,
            create(GetUsageResponseSchema, { usage }),
          );
        else if (output === "csv") terminal.print(csvRows(usage).map((row) => row.join(",")));
        else if (usage.length === 0) terminal.note("Nothing has been booked.");
        else terminal.print(align(tableRows(usage)));
      }),
    );
}

function namedIn(usage: readonly AtespaceUsage[]): string[] {
  return [...new Set(usage.flatMap(({ resourceSeconds }) => Object.keys(resourceSeconds)))]
    .filter(isNamedResource)
    .sort();
}

/** No cell needs quoting, or can be read as a formula: each is a number, a time, or a name that starts with a letter or digit. */
function csvRows(usage: readonly AtespaceUsage[]): (string | number)[][] {
  const named = namedIn(usage);
  return [
    [
      "atespace",
      "since",
      "until",
      "actor_seconds",
      "cpu_core_seconds",
      "memory_byte_seconds",
      ...named.map((name) => `${name}_seconds`),
    ],
    ...usage.map(({ atespace, since, until, actorSeconds, resourceSeconds }) => [
      atespace,
      timeText(since),
      timeText(until),
      actorSeconds,
      ...[...CPU_AND_MEMORY, ...named].map((name) => resourceSeconds[name] ?? 0),
    ]),
  ];
}

function tableRows(usage: readonly AtespaceUsage[]): string[][] {
  const named = namedIn(usage);
  const rounded = (amount = 0): string => String(Math.round(100 * amount) / 100);
  return [
    [
      "ATESPACE",
      "ACTOR-SECONDS",
      "CPU-SECONDS",
      "GIB-SECONDS",
      ...named.map((name) => `${name}-SECONDS`),
      "SINCE",
    ],
    ...usage.map(({ atespace, since, actorSeconds, resourceSeconds }) => [
      atespace,
      ...[actorSeconds, resourceSeconds.cpu, (resourceSeconds.memory ?? 0) / GIB].map(rounded),
      ...named.map((name) => rounded(resourceSeconds[name])),
      since?.seconds ? timeText(since) : "the start",
    ]),
  ];
}
