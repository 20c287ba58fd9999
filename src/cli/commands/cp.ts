import type { Command } from "commander";
import { atespaceOption, type CommonFlags } from "../flags.js";
import { stopSignal } from "../long-running.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";
import { userOption } from "./exec-flags.js";

export function addCpCommand(program: Command, terminal: Terminal): void {
  program
    .command("cp")
    .summary("Copy files into or out of an actor")
    .description(
      "Copy a file or a directory between this machine and an actor whose template is interactive. If the destination is a directory, the copy goes into it. End the source with /. to copy only what it holds.",
    )
    .argument("<source>", "What to copy, as PATH or ACTOR:PATH.")
    .argument("<destination>", "Where to put it. Exactly one of the two names an actor.")
    .addOption(userOption("The user who owns what is copied in."))
    .addOption(atespaceOption())
    .addHelpText("after", examples("berth cp ./app a1:/srv", "berth cp a1:/srv/app/out.csv ."))
    .action(
      async (
        source: string,
        destination: string,
        flags: CommonFlags & { user?: string },
        command: Command,
      ) => {
        const [from, to] = [placeOf(source), placeOf(destination)];
        const actor = from.actor ?? to.actor;
        if (!actor || (from.actor && to.actor))
          throw new UsageError(
            "write exactly one side as ACTOR:PATH. Put ./ before a local name that holds a colon.",
          );
        const { Sandbox } = await import("../../client/sandbox/sandbox.js");
        await withSession(command, terminal, async ({ client }) => {
          const { files } = new Sandbox(client, actor, { atespace: flags.atespace });
          const options = { user: flags.user, signal: stopSignal() };
          await files[from.actor ? "download" : "upload"](from.path, to.path, options);
        });
      },
    );
}

/** As for scp, a colon before any slash marks the other side, and `ACTOR:` alone is its working directory. */
function placeOf(text: string): { actor?: string; path: string } {
  if (text === "" || text === "-")
    throw new UsageError("give a path on each side. To use a pipe, run 'cat' with 'berth exec -i'.");
  const [, actor, path] = /^([^/:]+):(.*)$/s.exec(text) ?? [];
  return actor ? { actor, path: path || "." } : { path: text };
}
