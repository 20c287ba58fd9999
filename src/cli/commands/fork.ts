import type { Command } from "commander";
import { TagScope } from "../../../gen/ateapi/tag_pb.js";
import { durableSnapshot } from "../../model/actor.js";
import { changeCommand, changeEach } from "../change.js";
import { atespaceOption, type CommonFlags, kindArgument, outputOption } from "../flags.js";
import { actors, placementText, snapshotText, warnOfStateLoss } from "../kinds/actors.js";
import { type Kind, refOf, refsOf } from "../kinds/kind.js";
import { tags } from "../kinds/tags.js";
import { printResources } from "../output/resources.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";

export function addCheckpointCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "checkpoint", actors)
    .summary("Take a durable snapshot of an actor, which runs on")
    .description(
      "Take a durable snapshot of a running actor, and wait until it is stored. The actor runs on, and 'berth revert' returns to it.",
    )
    .addOption(timeoutOption())
    .addHelpText("after", examples("berth checkpoint actor a1"))
    .action(async (kind: Kind, names: string[], flags: WaitFlags, command: Command) => {
      const { awaitOperation } = await import("../waiting/operation.js");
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
        const { awaitOperation } = await import("../waiting/operation.js");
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

export function addPublishCommands(program: Command, terminal: Terminal): void {
  const verbs = [
    [
      "publish",
      TagScope.PUBLISHED,
      "Let every atespace make actors from a tag, and so read its files and its memory.",
    ],
    [
      "unpublish",
      TagScope.ATESPACE,
      "Keep a tag to its own atespace again. The actors that were made from it stay.",
    ],
  ] as const;
  for (const [verb, scope, description] of verbs) {
    changeCommand(program, verb, tags)
      .description(description)
      .addHelpText("after", examples(`berth ${verb} tag base`))
      .action((kind: Kind, names: string[], flags: CommonFlags, command: Command) =>
        changeEach(command, terminal, kind, refsOf(kind, names, flags.atespace), async (client, ref) => ({
          object: await client.control.updateTag({ tag: { ...(await tags.get(client, ref)), scope } }),
          summary: `${verb}ed`,
        })),
      );
  }
}
