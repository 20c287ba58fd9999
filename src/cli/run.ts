import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { messageOf } from "../model/text.js";
import { addAgentCommand } from "./commands/agent.js";
import { addAllowCommands } from "./commands/allow.js";
import { addApplyCommand } from "./commands/apply.js";
import { addAutoscaleCommand } from "./commands/autoscale.js";
import { addCheckCommand } from "./commands/check.js";
import { addCheckpointCommand } from "./commands/checkpoint.js";
import { addClaimCommand } from "./commands/claim.js";
import { addControllerCommand } from "./commands/controller.js";
import { addCordonCommands } from "./commands/cordon.js";
import { addCpCommand } from "./commands/cp.js";
import { addCreateCommand } from "./commands/create.js";
import { addDeleteCommand } from "./commands/delete.js";
import { addDemoCommand } from "./commands/demo.js";
import { addDescribeCommand } from "./commands/describe.js";
import { addDevCommand } from "./commands/dev.js";
import { addDrainCommand } from "./commands/drain.js";
import { addEventsCommand } from "./commands/events.js";
import { addExecCommand } from "./commands/exec.js";
import { addExplainCommand } from "./commands/explain.js";
import { addForkCommand } from "./commands/fork.js";
import { addGatewayCommand } from "./commands/gateway.js";
import { addGetCommand } from "./commands/get.js";
import { addLogsCommand } from "./commands/logs.js";
import { addPkiCommand } from "./commands/pki.js";
import { addPortForwardCommand } from "./commands/port-forward.js";
import { addProbeCommand } from "./commands/probe.js";
import { addPublishCommands } from "./commands/publish.js";
import { addRecoverCommand } from "./commands/recover.js";
import { addRegisterCommand } from "./commands/register.js";
import { addResizeCommand } from "./commands/resize.js";
import { addResumeCommand } from "./commands/resume.js";
import { addRetireCommand } from "./commands/retire.js";
import { addRolloutCommand } from "./commands/rollout.js";
import { addRunCommand } from "./commands/run.js";
import { addScaleCommand } from "./commands/scale.js";
import { addServeCommand } from "./commands/serve.js";
import { addSetCommand } from "./commands/set.js";
import { addStopCommands } from "./commands/stop.js";
import { addStoreCommand } from "./commands/store.js";
import { addTaintCommand } from "./commands/taint.js";
import { addTokenCommand } from "./commands/token.js";
import { addTopCommand } from "./commands/top.js";
import { addUsageCommand } from "./commands/usage.js";
import { addWaitCommand } from "./commands/wait.js";
import { addConnectionOptions } from "./session.js";
import { printable, type Streams, Terminal, withoutPasswords } from "./terminal.js";
import { examples, UsageError } from "./usage.js";

const EXIT_FAILURE = 1;
const EXIT_USAGE = 2;

/** Runs one command line, and gives its exit code. It never throws. */
export async function run(args: readonly string[], streams: Streams): Promise<number> {
  const terminal = new Terminal(streams);
  try {
    await buildProgram(terminal).parseAsync(args, { from: "user" });
    return terminal.exitCode ?? (terminal.failed ? EXIT_FAILURE : 0);
  } catch (error) {
    // Commander has printed its own errors already, and ends --help and --version this way too.
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_USAGE;
    terminal.fail(messageOf(error));
    return error instanceof UsageError ? EXIT_USAGE : EXIT_FAILURE;
  }
}

export function buildProgram(terminal: Terminal): Command {
  const { version } = createRequire(import.meta.url)("berth/package.json") as { version: string };
  const program = new Command("berth")
    .description(
      "A control plane for fleets of sandbox workers.\n\nMost commands are clients of a server, and have the form 'berth VERB KIND NAME'. A kind may be singular or plural. A duration is written as 500ms, 30s, 1h30m or 2d.",
    )
    .version(version, "-V, --version", "Print the version.")
    .helpOption("-h, --help", "Print this help.")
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
    addGatewayCommand,
    addControllerCommand,
    addAutoscaleCommand,
    addDemoCommand,
    addDevCommand,
    addCreateCommand,
    addApplyCommand,
    addRegisterCommand,
    addGetCommand,
    addDescribeCommand,
    addTopCommand,
    addUsageCommand,
    addEventsCommand,
    addResumeCommand,
    addStopCommands,
    addRecoverCommand,
    addCheckpointCommand,
    addForkCommand,
    addPublishCommands,
    addResizeCommand,
    addSetCommand,
    addAllowCommands,
    addWaitCommand,
    addClaimCommand,
    addScaleCommand,
    addRolloutCommand,
    addTaintCommand,
    addCordonCommands,
    addDrainCommand,
    addRetireCommand,
    addDeleteCommand,
    addRunCommand,
    addExecCommand,
    addCpCommand,
    addLogsCommand,
    addPortForwardCommand,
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
      showGlobalOptions: !/^berth (serve|demo|dev|store|pki|token)\b/.test(path),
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
