import type { Command } from "commander";
import { changeCommand, changeEach } from "./change.js";
import type { CommonFlags } from "./flags.js";
import { actors } from "./kinds/actors.js";
import { type Kind, refsTo } from "./kinds/kind.js";
import type { Terminal } from "./terminal.js";
import { examples } from "./usage.js";

/** The verbs that leave an actor SUSPENDED. They differ only in what is kept of it. */
const VERBS = [
  {
    verb: "suspend",
    method: "suspendActor",
    done: "suspended",
    summary: "Stop an actor and free its slot",
    detail: "On a worker with no agent, no snapshot is taken, and stopping the workload is up to you.",
  },
  {
    verb: "pause",
    method: "pauseActor",
    done: "paused",
    summary: "Suspend an actor, keeping its snapshot on its worker",
    detail: "On a worker with no agent, this is the same as suspend.",
  },
  {
    verb: "revert",
    method: "revertActor",
    done: "reverted",
    summary: "Take a running or crashed actor back to SUSPENDED",
    detail: "All that came after its last durable snapshot is dropped.",
  },
] as const;

export function addStopCommands(program: Command, terminal: Terminal): void {
  for (const { verb, method, done, summary, detail } of VERBS) {
    changeCommand(program, verb, actors)
      .summary(summary)
      .description(`${summary}. ${detail}`)
      .addHelpText("after", examples(`berth ${verb} actor a1`, `berth ${verb} actors a1 a2 -a team-a`))
      .action((kind: Kind, names: string[], flags: CommonFlags, command: Command) =>
        changeEach(
          command,
          terminal,
          kind,
          refsTo(kind, names, flags.atespace),
          async ({ control }, ref) => ({
            object: (await control[method]({ actor: ref })).actor,
            summary: done,
          }),
        ),
      );
  }
}
