import { once } from "node:events";
import { Writable } from "node:stream";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { BerthClient } from "../../client/client.js";
import { OUTPUT_BYTES_MAX } from "../../model/limits.js";
import type { Ref } from "../../model/refs.js";
import { atespaceOption, type CommonFlags, kindArgument } from "../flags.js";
import { actors } from "../kinds/actors.js";
import { type Kind, refOf } from "../kinds/kind.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

interface Flags extends CommonFlags {
  readonly tail?: number;
  readonly follow?: boolean;
}

export function addLogsCommand(program: Command, terminal: Terminal): void {
  program
    .command("logs")
    .summary("Show the end of an actor's output")
    .description(
      "Show the last 64 KiB at most of what an actor has written in its present run, with control characters escaped. For a CRASHED actor, show why it crashed and its last output.",
    )
    .addArgument(kindArgument(actors))
    .argument("<name>", "The actor's name.")
    .addOption(atespaceOption())
    .addOption(new Option("--tail <lines>", "Show only this many of the last lines.").argParser(lineCount))
    .option("-f, --follow", "Go on printing until the run ends. This wakes a suspended actor.")
    .addHelpText("after", examples("berth logs actor a1", "berth logs actor a1 --tail 20 -f"))
    .action((kind: Kind, name: string, flags: Flags, command: Command) =>
      withSession(command, terminal, ({ client }) =>
        (flags.follow ? followLogs : printLogs)(
          client,
          refOf(kind, name, flags.atespace),
          flags.tail,
          terminal,
        ),
      ),
    );
}

async function printLogs(
  client: BerthClient,
  actor: Ref,
  tail: number | undefined,
  terminal: Terminal,
): Promise<void> {
  const { readOutput } = await import("../../client/sandbox/output.js");
  const { output, crashMessage } = await readOutput(client, actor);
  if (crashMessage)
    terminal.note(
      `actor ${actor.name} is CRASHED${output.length > 0 ? `: ${crashMessage}` : "; this is all that was kept"}`,
    );
  printLines(new TextDecoder().decode(output) || crashMessage, terminal, tail);
}

async function followLogs(
  client: BerthClient,
  actor: Ref,
  tail: number | undefined,
  terminal: Terminal,
): Promise<void> {
  const { followOutput } = await import("../../client/sandbox/output.js");
  const { stdout, readerLeft: signal } = terminal.streams;
  const decoder = new TextDecoder();
  let unfinished = "";
  let linesWanted = tail;
  try {
    for await (const chunk of followOutput(client, actor, signal)) {
      const text = unfinished + decoder.decode(chunk, { stream: true });
      // A line that never ends is printed in parts, so that it cannot fill the memory.
      const end = text.lastIndexOf("\n") + 1 || (text.length > OUTPUT_BYTES_MAX ? text.length : 0);
      printLines(text.slice(0, end), terminal, linesWanted);
      unfinished = text.slice(end);
      linesWanted = undefined;
      if (stdout instanceof Writable && stdout.writableNeedDrain) await once(stdout, "drain", { signal });
    }
  } catch (error) {
    if (signal?.aborted) return;
    throw error;
  } finally {
    printLines(unfinished + decoder.decode(), terminal);
  }
  terminal.note(`the run of actor ${actor.name} has ended`);
}

function printLines(text: string, terminal: Terminal, tail?: number): void {
  const lines = text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
  terminal.print(lines.slice(-(tail ?? lines.length)).map((line) => line.replaceAll("\t", "    ")));
}

function lineCount(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number of lines, such as 20.");
}
