import type { Command } from "commander";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { isSettled } from "../../model/actor.js";
import { changeCommand, changeEach } from "../change.js";
import { actors, warnOfStateLoss } from "../kinds/actors.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { noWaitOption, timeoutOption, type WaitFlags } from "../waiting/flags.js";
import { awaitOperation } from "../waiting/operation.js";

/** The verbs that leave an actor SUSPENDED. They differ only in what is kept of it. */
const VERBS = [
  {
    verb: "suspend",
    method: "suspendActor",
    done: "suspended",
    summary: "Save an actor to a durable snapshot, and free its slot",
    detail: "On a worker with no agent, no snapshot is taken, and stopping the workload is up to you.",
  },
  {
    verb: "pause",
    method: "pauseActor",
    done: "paused",
    summary: "Save an actor to a snapshot on its worker's disk, and free its slot",
    detail: "On a worker with no agent, this is the same as suspend.",
  },
  {
    verb: "revert",
    method: "revertActor",
    done: "reverted",
    summary: "Take a running, paused or crashed actor back to its last durable snapshot",
    detail:
      "The actor is then SUSPENDED. All that came after that snapshot is lost, including the files that 'berth recover' would bring back.",
  },
] as const;

export function addStopCommands(program: Command, terminal: Terminal): void {
  for (const { verb, method, done, summary, detail } of VERBS) {
    const stop = changeCommand(program, verb, actors)
      .summary(summary)
      .description(`${summary}. ${detail} The command waits until that is done.`)
      .addOption(timeoutOption())
      .addHelpText("after", examples(`berth ${verb} actor a1`, `berth ${verb} actors a1 a2 -a team-a`))
      .action(async (kind: Kind, names: string[], flags: WaitFlags, command: Command) => {
        await changeEach(
          command,
          terminal,
          kind,
          refsOf(kind, names, flags.atespace),
          async (client, ref) => {
            const request = { actor: ref, noWait: flags.wait === false };
            const { actor } = await awaitOperation<{ actor?: Actor }>(
              client,
              terminal,
              ref,
              flags,
              (options) => client.control[method](request, options),
            );
            if (verb !== "revert") warnOfStateLoss(terminal, actor);
            return { object: actor, summary: actor && !isSettled(actor) ? `is being ${done}` : done };
          },
        );
      });
    // The API has no revert that does not wait.
    if (verb !== "revert") stop.addOption(noWaitOption("the save has begun"));
  }
}
