import type { Command } from "commander";
import { atespaceOption, fileOption } from "../flags.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { withEntries } from "../with-entries.js";

export function addApplyCommand(program: Command, terminal: Terminal): void {
  program
    .command("apply")
    .summary("Create or change objects so that they match manifests")
    .description(
      "Create what the manifests hold and the server lacks, and change what differs. Objects may be of any kinds, in any order. Nothing is changed unless every one of them passes its checks, and nothing is deleted.",
    )
    .addOption(fileOption("A YAML or JSON manifest, or a directory of them. Required.").makeOptionMandatory())
    .option("--dry-run", "Show the differences, and change nothing.")
    .addOption(atespaceOption())
    .allowExcessArguments(false)
    .addHelpText(
      "after",
      examples("berth apply -f config/ --dry-run", "berth apply -f web.yaml -f pools.yaml"),
    )
    .action(async (flags: { atespace?: string; dryRun?: true }, command: Command) => {
      const { applyEntries } = await import("../apply/apply.js");
      await withEntries(command, terminal, (session, entries) =>
        applyEntries(session, terminal, entries, flags),
      );
    });
}
