import { type Command, Option } from "commander";
import { poolOption, selectorOption, stateOption } from "../filter.js";
import { atespaceOption, classOption, kindArgument, outputOption } from "../flags.js";
import { actors } from "../kinds/actors.js";
import { atespaces } from "../kinds/atespaces.js";
import type { Kind } from "../kinds/kind.js";
import { quotas } from "../kinds/quotas.js";
import { secrets } from "../kinds/secrets.js";
import { tags } from "../kinds/tags.js";
import { templates } from "../kinds/templates.js";
import { warmPools } from "../kinds/warm-pools.js";
import { workers } from "../kinds/workers.js";
import { checkListing, layoutOf, type ListingFlags, pagesOf } from "../listing.js";
import { printResources } from "../output/resources.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

export function addGetCommand(program: Command, terminal: Terminal): void {
  program
    .command("get")
    .summary("List workers, actors, templates, warm pools, tags, secrets, quotas or atespaces")
    .description(
      "List objects, or print those that are named. With -o json or yaml, one name gives that object, and anything else one List response that holds every page.\n\nA worker that has not registered has an empty CLASS, and matches no class.",
    )
    .addArgument(kindArgument(workers, actors, templates, warmPools, tags, secrets, quotas, atespaces))
    .argument("[name...]", "Show only the objects with these names.")
    .addOption(atespaceOption())
    .addOption(new Option("-A, --all-atespaces", "List the objects of every atespace.").conflicts("atespace"))
    .addOption(selectorOption())
    .addOption(poolOption())
    .addOption(stateOption())
    .addOption(
      classOption("Select the workers or templates of this class, or the actors whose template has it."),
    )
    .option(
      "-w, --watch",
      "After the list, print each change of a worker or an actor until interrupted. A table gains an EVENT column, json is one watch response a line, and yaml one a document. The change that takes an object out of the selection is the last shown of it. A lost connection is resumed; the command exits 1 if the server stays away for about a minute, or if changes would be missed.",
    )
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples(
        "berth get workers -l zone=a --sandbox-class gvisor",
        "berth get actors -A --state crashed -o wide",
        "berth get actors --watch",
        "berth get template web -o yaml",
      ),
    )
    .action((kind: Kind, names: string[], flags: ListingFlags, command: Command) => {
      const listing = { kind, names, flags };
      checkListing(listing);
      return withSession(command, terminal, async (session) => {
        if (!flags.watch) return printResources(terminal, kind, pagesOf(session, listing), layoutOf(listing));
        const { printWatch } = await import("./get-watch.js");
        return printWatch(session.client, terminal, listing);
      });
    });
}
