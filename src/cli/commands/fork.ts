import type { Command } from "commander";
import { atespaceOption, kindArgument, outputOption } from "../flags.js";
import { actors, placementText, warnOfStateLoss } from "../kinds/actors.js";
import { type Kind, refOf } from "../kinds/kind.js";
import { printResources } from "../output/resources.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";
import { awaitOperation } from "../waiting/operation.js";

export function addForkCommand(program: Command, terminal: Terminal): void {
  program
    .command("fork")
    .summary("Make running copies of an actor")
    .description(
      "Make running copies of an actor, with its processes and files, and wait until they are ready. If there is no room for all, none is made.",
    )
    .addArgument(kindArgument(actors))
    .argument("<name>", "The actor to copy.")
    .argument("<copy...>", "A name for each copy.")
    .addOption(atespaceOption())
    .addOption(timeoutOption("How long to wait for the copies."))
    .addOption(outputOption())
    .addHelpText("after", examples("berth fork actor a1 try-1 try-2"))
    .action((kind: Kind, name: string, names: string[], flags: WaitFlags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const actor = refOf(kind, name, flags.atespace);
        const { actors: forks } = await awaitOperation(client, terminal, actor, flags, (options) =>
          client.snapshots.forkActor({ actor, names }, options),
        );
        warnOfStateLoss(terminal, forks[0]);
        if (flags.output)
          await printResources(terminal, kind, [forks], { format: flags.output, single: false });
        else terminal.print(forks.map((fork) => `actor ${fork.metadata?.name ?? ""} ${placementText(fork)}`));
      }),
    );
}
