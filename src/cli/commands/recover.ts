import { type Command, Option } from "commander";
import { RecoverySource } from "../../../gen/berth/v1/recovery_pb.js";
import { changeCommand, changeEach } from "../change.js";
import { actors, warnOfStateLoss } from "../kinds/actors.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";
import { awaitOperation } from "../waiting/operation.js";

interface Flags extends WaitFlags {
  readonly empty?: true;
  readonly allowOlder?: true;
  readonly withoutMemory?: true;
}

const OUTCOMES: Record<RecoverySource, string> = {
  [RecoverySource.UNSPECIFIED]: "recovered",
  [RecoverySource.SALVAGE]: "recovered with its files as the crash left them",
  [RecoverySource.FOUND]: "recovered on a snapshot that was found in its store",
  [RecoverySource.LAST_SNAPSHOT]: "recovered on its last snapshot, without what came after that",
  [RecoverySource.EMPTY]: "recovered with no snapshot, and will start with empty volumes",
};

export function addRecoverCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "recover", actors)
    .summary("Take a crashed actor to SUSPENDED, with its newest files")
    .description(
      "Take a CRASHED actor to SUSPENDED on its newest whole snapshot: the volumes that its agent saved after the crash, a snapshot that a restored backup does not know, or else its last one.",
    )
    .option(
      "--allow-older",
      "Give up newer files that cannot be had now, such as those on a worker that is away.",
    )
    .option(
      "--without-memory",
      "Give up the snapshot's memory, and keep its volumes. Use it when the memory cannot be restored, as when its image is gone.",
    )
    .addOption(
      new Option(
        "--empty",
        "Remove all of the actor's snapshots, so that it starts with empty volumes. It cannot be combined with --allow-older or --without-memory.",
      ).conflicts(["allowOlder", "withoutMemory"]),
    )
    .addOption(timeoutOption())
    .addHelpText("after", examples("berth recover actor a1", "berth recover actor a1 --allow-older"))
    .action(async (kind: Kind, names: string[], flags: Flags, command: Command) => {
      const { empty, allowOlder, withoutMemory } = flags;
      await changeEach(command, terminal, kind, refsOf(kind, names, flags.atespace), async (client, ref) => {
        const { actor, source } = await awaitOperation(client, terminal, ref, flags, (options) =>
          client.recovery.recoverActor({ actor: ref, empty, allowOlder, withoutMemory }, options),
        );
        warnOfStateLoss(terminal, actor);
        return { object: actor, summary: OUTCOMES[source] };
      });
    });
}
