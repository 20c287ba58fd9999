import { type Command, InvalidArgumentError, Option } from "commander";
import { atespaceOption, type CommonFlags, kindArgument } from "../flags.js";
import { actors } from "../kinds/actors.js";
import { type Kind, refOf } from "../kinds/kind.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

export function addLogsCommand(program: Command, terminal: Terminal): void {
  program
    .command("logs")
    .summary("Show the end of an actor's output")
    .description(
      "Show the last 64 KiB at most of what an actor has written in its present run, with control characters escaped. For a CRASHED actor, show why it crashed and its last output.",
    )
    .addArgument(kindArgument(actors))
    .argument("<name>", "its name")
    .addOption(atespaceOption())
    .addOption(new Option("--tail <lines>", "only the last lines").argParser(lineCount))
    .addHelpText("after", examples("berth logs actor a1", "berth logs actor a1 --tail 20"))
    .action((kind: Kind, name: string, flags: CommonFlags & { tail?: number }, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const { output, crashMessage } = await client.logs.getActorLogs({
          actor: refOf(kind, name, flags.atespace),
        });
        if (crashMessage)
          terminal.note(
            `actor ${name} is CRASHED${output.length > 0 ? `: ${crashMessage}` : "; this is all that was kept"}`,
          );
        const text = new TextDecoder().decode(output) || crashMessage;
        const lines = text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
        terminal.print(
          lines.slice(-(flags.tail ?? lines.length)).map((line) => line.replaceAll("\t", "    ")),
        );
      }),
    );
}

function lineCount(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number of lines, such as 20.");
}
