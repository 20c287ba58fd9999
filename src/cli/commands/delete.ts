import type { Command } from "commander";
import { changeCommand, changeEach } from "../change.js";
import { fileOption } from "../flags.js";
import { actors } from "../kinds/actors.js";
import { atespaces } from "../kinds/atespaces.js";
import { type Kind, refsOf, type Resource } from "../kinds/kind.js";
import { quotas } from "../kinds/quotas.js";
import { secrets } from "../kinds/secrets.js";
import { tags } from "../kinds/tags.js";
import { templates } from "../kinds/templates.js";
import { warmPools } from "../kinds/warm-pools.js";
import { workers } from "../kinds/workers.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";
import { awaitOperation } from "../waiting/operation.js";
import { withEntries } from "../with-entries.js";

export function addDeleteCommand(program: Command, terminal: Terminal): void {
  const command = changeCommand(
    program,
    "delete",
    workers,
    actors,
    templates,
    warmPools,
    tags,
    secrets,
    quotas,
    atespaces,
  )
    .summary("Delete workers, actors, templates, warm pools, tags, secrets, quotas or atespaces")
    .description(
      "Delete objects. A worker's actors become CRASHED. A warm pool's members go with it, and the actors claimed from it stay. An actor must be SUSPENDED or CRASHED, a template unused and an atespace empty. The command waits until an actor is gone.",
    )
    .usage("<kind> <name...> [options]\n       berth delete -f <file> [options]")
    .addOption(fileOption("Delete what this manifest, or this directory of them, holds.").conflicts("output"))
    .option("--any-state", "Delete an actor even if it is running.")
    .addOption(timeoutOption())
    .addHelpText(
      "after",
      examples("berth delete worker w1", "berth delete actors a1 a2 --any-state", "berth delete -f config/"),
    )
    .action(
      async (
        kind: Kind | undefined,
        names: string[],
        flags: WaitFlags & { anyState?: true; file?: string[] },
      ) => {
        if (flags.file) {
          if (kind) throw new UsageError("a manifest holds its own kinds and names: leave them out, or -f.");
          const { deleteEntries } = await import("../apply/delete.js");
          return withEntries(command, terminal, (session, entries) =>
            deleteEntries(session, terminal, entries, flags),
          );
        }
        if (!kind || names.length === 0)
          return command.error(`error: missing required argument '${kind ? "name" : "kind"}'`);
        if (flags.anyState && kind !== actors)
          throw new UsageError("--any-state is for actors only: leave it out.");
        await changeEach(
          command,
          terminal,
          kind,
          refsOf(kind, names, flags.atespace),
          async (client, ref) => {
            const remove = (): Promise<Resource> =>
              kind.delete(client, ref, { anyState: flags.anyState, timeoutMs: flags.timeout });
            const object = await (kind === actors
              ? awaitOperation(client, terminal, ref, flags, remove)
              : remove());
            return { object, summary: "deleted" };
          },
        );
      },
    );
  for (const argument of command.registeredArguments) argument.argOptional();
}
