import { type Command, Option } from "commander";
import type { StartOptions, TerminalSize } from "../../client/sandbox/process.js";
import { envOption, type Variable } from "../actor-settings.js";
import { atespaceOption, type CommonFlags, directoryPath, nonEmpty } from "../flags.js";
import { UsageError } from "../usage.js";

// What `exec` and `run` have in common.

/** Berth itself failed. It is not 1, which many commands give. */
export const EXIT_NOT_RUN = 125;
export const EXIT_CODES =
  "\n\nIt exits as the command does, or with 125 if Berth failed, 126 if the command cannot be run, and 127 if it is not found.";

export interface ExecFlags extends CommonFlags {
  readonly stdin?: true;
  readonly tty?: true;
  readonly user?: string;
  readonly workdir?: string;
  readonly env?: Variable[];
}

export function addExecOptions(command: Command): Command {
  return command
    .argument("[command...]", "The command and its arguments, after --.")
    .option("-i, --stdin", "Send standard input to the command.")
    .option("-t, --tty", "Give the command a terminal.")
    .addOption(userOption("The user to run the command as."))
    .addOption(
      new Option("-w, --workdir <directory>", "The directory to run the command in.").argParser(
        directoryPath,
      ),
    )
    .addOption(envOption("An environment variable for the command."))
    .addOption(atespaceOption());
}

export function userOption(description: string): Option {
  return new Option(
    "-u, --user <user[:group]>",
    `${description} By default it is the image's user.`,
  ).argParser(nonEmpty);
}

/** Without the `--`, a flag that was meant for the command, as in `sed -i`, would be taken for Berth's. */
export function checkCommand(command: Command, words: readonly string[], example: string): void {
  const { rawArgs } = command.parent as Command & { rawArgs: string[] };
  if (words.length === 0 || rawArgs.at(-words.length - 1) !== "--")
    throw new UsageError(`give a command after --, as in 'berth ${command.name()} ${example} -- ls -l'.`);
}

export function startOptionsOf({ stdin, tty, user, workdir, env = [] }: ExecFlags): StartOptions {
  const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]));
  return {
    stdin,
    user,
    cwd: workdir,
    pty: tty && terminalSize(),
    env: { ...(tty && { TERM: process.env.TERM ?? "xterm" }), ...variables },
  };
}

export function terminalSize(): TerminalSize {
  const screen = [process.stdout, process.stderr].find(({ isTTY }) => isTTY);
  return { cols: screen?.columns || 80, rows: screen?.rows || 24 };
}
