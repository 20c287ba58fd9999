import type { Command } from "commander";
import { program, withDescendants } from "../commands.js";
import { page } from "./markdown.js";

const COLUMNS = 110;

export function cliPage() {
  return page(
    "Commands",
    "the help texts in `src/cli`",
    "This is what each command's `--help` prints. The options of `berth` itself also apply to every command that calls a server.\n" +
      "[The command line](../cli.md) has what the commands share.",
    ...withDescendants(program()).map(
      (command) => `## ${pathOf(command)}\n\n\`\`\`text\n${helpOf(command)}\`\`\``,
    ),
  );
}

function pathOf(command: Command): string {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}

/** `helpInformation` would leave out the examples. */
function helpOf(command: Command) {
  let text = "";
  command
    .configureHelp({ ...command.configureHelp(), showGlobalOptions: false, helpWidth: COLUMNS })
    .configureOutput({ writeOut: (part) => (text += part), getOutHasColors: () => false })
    .outputHelp();
  return text;
}
