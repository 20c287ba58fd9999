import type { Command } from "commander";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { hostOf } from "../../model/actor.js";
import { changeCommand, changeEach } from "../change.js";
import { quantityOption, resourcesOf, type SizeFlags } from "../flags.js";
import { actors } from "../kinds/actors.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import { sizeText } from "../output/cells.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";
import { awaitOperation } from "../waiting/operation.js";

export function addResizeCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "resize", actors)
    .summary("Change an actor's cpu or memory, without restarting it")
    .description(
      "Change an actor's size where it runs, and wait until its agent has applied it. The size holds for later resumes. A resource that is left out stays as it is.",
    )
    .addOption(quantityOption("cpu", "The actor's new cpu"))
    .addOption(quantityOption("memory", "The actor's new memory"))
    .addOption(timeoutOption())
    .addHelpText("after", examples("berth resize actor a1 --cpu 2", "berth resize actor a1 --memory 4Gi"))
    .action(async (kind: Kind, names: string[], flags: WaitFlags & SizeFlags, command: Command) => {
      const resources = resourcesOf(flags);
      if (!resources) throw new UsageError("give --cpu, --memory or both.");
      await changeEach(command, terminal, kind, refsOf(kind, names, flags.atespace), async (client, ref) => {
        const { actor } = await awaitOperation(client, terminal, ref, flags, (options) =>
          client.capacity.resizeActor({ actor: ref, resources }, options),
        );
        return { object: actor, summary: actor ? summarize(actor) : "resized" };
      });
    });
}

function summarize(actor: Actor): string {
  const size = actor.status?.desiredResources;
  if (!size) return "has that size already, from its template";
  const worker = hostOf(actor);
  return `resized to ${sizeText(size)} ${worker ? `on worker ${worker}` : "for its next resume"}`;
}
