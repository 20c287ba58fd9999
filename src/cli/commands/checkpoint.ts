import type { Command } from "commander";
import { durableSnapshot } from "../../model/actor.js";
import { changeCommand, changeEach } from "../change.js";
import { actors, snapshotText, warnOfStateLoss } from "../kinds/actors.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";
import { awaitOperation } from "../waiting/operation.js";

export function addCheckpointCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "checkpoint", actors)
    .summary("Take a durable snapshot of an actor, which runs on")
    .description(
      "Take a durable snapshot of a running actor, and wait until it is stored. The actor runs on, and 'berth revert' returns to it.",
    )
    .addOption(timeoutOption())
    .addHelpText("after", examples("berth checkpoint actor a1"))
    .action(async (kind: Kind, names: string[], flags: WaitFlags, command: Command) => {
      await changeEach(command, terminal, kind, refsOf(kind, names, flags.atespace), async (client, ref) => {
        const { actor } = await awaitOperation(client, terminal, ref, flags, (options) =>
          client.snapshots.checkpointActor({ actor: ref }, options),
        );
        warnOfStateLoss(terminal, actor);
        return {
          object: actor,
          summary: `saved as snapshot ${snapshotText(actor && durableSnapshot(actor))}`,
        };
      });
    });
}
