import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { addAgentCommand } from "./agent.js";
import { addCheckCommand } from "./check.js";
import { addClaimCommand } from "./claim.js";
import { addControllerCommand } from "./controller.js";
import { addCreateCommand } from "./create.js";
import { addDeleteCommand } from "./delete.js";
import { addDemoCommand } from "./demo.js";
import { addDescribeCommand } from "./describe.js";
import { addDrainCommand } from "./drain.js";
import { addExplainCommand } from "./explain.js";
import { addGetCommand } from "./get.js";
import { addLogsCommand } from "./logs.js";
import { addPkiCommand } from "./pki.js";
import { addProbeCommand } from "./probe.js";
import { addRecoverCommand } from "./recover.js";
import { addRegisterCommand } from "./register.js";
import { addResizeCommand } from "./resize.js";
import { addRestrictCommands } from "./restrict.js";
import { addResumeCommand } from "./resume.js";
import { addScaleCommand } from "./scale.js";
import { addServeCommand } from "./serve.js";
import { addConnectionOptions } from "./session.js";
import { addStopCommands } from "./stop.js";
import { addStoreCommand } from "./store.js";
import { printable, type Streams, Terminal, withoutPasswords } from "./terminal.js";
import { addTokenCommand } from "./token.js";
import { addTopCommand } from "./top.js";
import { examples, UsageError } from "./usage.js";
import { addWaitCommand } from "./wait.js";

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;

/** Runs one command line, and gives its exit code. It never throws. */
export async function run(args: readonly string[], streams: Streams): Promise<number> {
  const terminal = new Terminal(streams);
  try {
    await buildProgram(terminal).parseAsync(args, { from: "user" });
    return terminal.failed ? EXIT_FAILURE : 0;
  } catch (error) {
    // Commander has printed its own errors already, and ends --help and --version this way too.
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_USAGE;
    terminal.fail(error instanceof Error ? error.message : String(error));
    return error instanceof UsageError ? EXIT_USAGE : EXIT_FAILURE;
  }
}

export function buildProgram(terminal: Terminal): Command {
  const { version } = createRequire(import.meta.url)("berth/package.json") as { version: string };
  const program = new Command("berth")
    .description("A control plane for fleets of sandbox workers.")
    .version(version, "-V, --version", "print the version")
    .helpOption("-h, --help", "print this help")
    .helpCommand("help [command]", "Print a command's help")
    .addHelpText(
      "after",
      examples(
        "berth serve",
        "berth create worker w1",
        "berth register worker w1 --sandbox-class gvisor --actors 8",
        "berth create template web --sandbox-class gvisor",
        "berth create actor a1 --template web",
        "berth resume actor a1",
      ) + "\n\nExit codes: 0 on success, 1 on a refusal or failure, 2 on wrong usage.",
    );
  addConnectionOptions(program);

  addServeCommand(program);
  for (const addCommand of [
    addAgentCommand,
    addControllerCommand,
    addDemoCommand,
    addCreateCommand,
    addRegisterCommand,
    addGetCommand,
    addDescribeCommand,
    addTopCommand,
    addResumeCommand,
    addStopCommands,
    addRecoverCommand,
    addResizeCommand,
    addWaitCommand,
    addClaimCommand,
    addScaleCommand,
    addRestrictCommands,
    addDrainCommand,
    addDeleteCommand,
    addLogsCommand,
    addExplainCommand,
    addCheckCommand,
    addProbeCommand,
    addStoreCommand,
    addPkiCommand,
    addTokenCommand,
  ]) {
    addCommand(program, terminal);
  }
  configure(program, "berth", terminal.streams);
  return program;
}

/** Makes a command and those below it throw rather than exit, and keep each complaint to one line. */
function configure(command: Command, path: string, streams: Streams): void {
  command
    .exitOverride()
    .configureHelp({
      showGlobalOptions: !/^berth (serve|demo|store|pki|token)\b/.test(path),
      subcommandTerm: (subcommand) => subcommand.name(),
    })
    .configureOutput({
      writeOut: (text) => streams.stdout.write(text),
      writeErr: (text) => streams.stderr.write(text),
      outputError(text, write) {
        const line = withoutPasswords(text)
          .trim()
          .replace(/\n\((Did you mean .*)\)$/, ". $1");
        write(`${printable(line)}${/[.?]$/.test(line) ? "" : "."} See '${path} --help'.\n`);
      },
    });
  for (const subcommand of command.commands) {
    configure(subcommand, `${path} ${subcommand.name()}`, streams);
  }
}
