import { type Command, InvalidArgumentError, Option } from "commander";
import type { ProcessSummary } from "../../client/sandbox/sandbox.js";
import { align } from "../output/table.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";
import { addExecOptions, checkCommand, EXIT_CODES, EXIT_NOT_RUN, type ExecFlags } from "./exec-flags.js";

interface Flags extends ExecFlags {
  readonly detach?: true;
  readonly list?: true;
  readonly attach?: number;
}

/** The flags that only a new command can take. */
const STARTING = ["user", "workdir", "env", "detach"];

export function addExecCommand(program: Command, terminal: Terminal): void {
  const exec = program
    .command("exec")
    .summary("Run a command in an actor")
    .description(
      "Run a command in an actor whose template is interactive, and wake the actor if it is suspended. The command outlives its connection. To leave a terminal running, type Ctrl-] twice.",
    )
    .usage("<actor> [options] -- <command...>")
    .argument("<actor>", "The actor's name.");
  addExecOptions(exec)
    .option("-d, --detach", "Start the command, print its process id, and leave it running.")
    .addOption(
      new Option("--list", "List the actor's commands, with their process ids.").conflicts([
        ...STARTING,
        "stdin",
        "tty",
        "attach",
      ]),
    )
    .addOption(
      new Option("--attach <pid>", "Attach to a command that was started earlier.")
        .argParser(processId)
        .conflicts(STARTING),
    )
    .addHelpText(
      "after",
      examples("berth exec a1 -- ls -l", "berth exec a1 -it -- sh", "berth exec a1 -i --attach 17") +
        EXIT_CODES,
    )
    .action(async (name: string, words: string[], flags: Flags, command: Command) => {
      if (!flags.list && !flags.attach) checkCommand(command, words, "a1");
      else if (words.length > 0) throw new UsageError("--list and --attach take no command: leave it out.");
      const [{ Sandbox }, { attachTerminal, startCommand }] = await Promise.all([
        import("../../client/sandbox/sandbox.js"),
        import("./exec-attach.js"),
      ]);
      await withSession(command, terminal, async ({ client }) => {
        const sandbox = new Sandbox(client, name, { atespace: flags.atespace });
        if (flags.list) {
          terminal.print(tableOf(await sandbox.processes()));
          return;
        }

        terminal.exitCode = EXIT_NOT_RUN;
        const running = await (flags.attach
          ? sandbox.attach(flags.attach)
          : startCommand(sandbox, words, flags, terminal));
        if (flags.detach) {
          await running.detach();
          terminal.exitCode = 0;
          terminal.print(String(running.pid));
          return;
        }
        if (running.outputLost) terminal.note("the start of the output is no longer kept");
        const scope = flags.atespace ? ` -a ${flags.atespace}` : "";
        const again = `berth exec ${name}${scope}${flags.stdin ? " -i" : ""} --attach ${running.pid}`;
        let ended = false;
        try {
          ended = await attachTerminal(running, flags, terminal);
        } finally {
          if (!ended) terminal.note(`to attach again, run '${again}'`);
        }
      });
    });
}

function tableOf(processes: readonly ProcessSummary[]): string[] {
  const rows = processes.map(({ pid, exit, hasTerminal, command }) => [
    String(pid),
    exit ? `exited ${exit.exitCode}` : "running",
    hasTerminal ? "yes" : "no",
    command.join(" "),
  ]);
  return align([["PID", "STATE", "TERMINAL", "COMMAND"], ...rows]);
}

function processId(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a process id, as --list shows it.");
}
