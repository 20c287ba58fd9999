import type { Command } from "commander";
import { changeEach } from "../change.js";
import { atespaceOption, fileOption, outputOption } from "../flags.js";
import { refOf, type Resource } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import { examples, oneOf, UsageError } from "../usage.js";
import { type CreateFlags, missing, type Recipe, RECIPES } from "./create-recipes.js";

export function addCreateCommand(program: Command, terminal: Terminal): void {
  const parent = program
    .command("create")
    .usage("<kind> <name> [options]\n       berth create <kind> -f <file>")
    .summary("Create workers, templates, actors, warm pools, tags, secrets or atespaces")
    .description(
      "Create one object from flags, or those of one kind that manifests hold. Every object is checked before the first is sent. They are then created one by one, so one that the server refuses fails alone.",
    )
    .addHelpText(
      "after",
      examples(...RECIPES.map(({ kind, example }) => `berth create ${kind.name} ${example}`)) +
        "\n\n'berth create KIND --help' lists each kind's flags.",
    )
    // Left to itself, commander would answer `create -f FILE` with "unknown option".
    .allowUnknownOption()
    .allowExcessArguments()
    .action(() => {
      const kinds = oneOf(RECIPES.map(({ kind }) => kind.name));
      throw new UsageError(`say what to create: ${kinds}, as in 'berth create template -f FILE'.`);
    });
  for (const recipe of RECIPES) addKind(parent, terminal, recipe);
}

function addKind(parent: Command, terminal: Terminal, recipe: Recipe): void {
  const { kind } = recipe;
  const command = parent
    .command(kind.name)
    .alias(kind.plural)
    .allowExcessArguments(false)
    .description(recipe.description)
    .argument("[name]", "Its name. Leave it out with -f.");
  for (const option of recipe.options()) command.addOption(option.conflicts("file"));
  command.addOption(fileOption("A YAML or JSON manifest that holds objects of this kind."));
  if (kind.scoped) command.addOption(atespaceOption());
  command
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples(
        `berth create ${kind.name} ${recipe.example}`,
        `berth create ${kind.plural} -f ${kind.plural}.yaml`,
      ),
    )
    .action(async (name: string | undefined, flags: CreateFlags) => {
      const objects = await objectsOf(terminal, recipe, name, flags);
      if (!objects) return;
      const targets = objects.map((object) => ({ name: object.metadata?.name ?? "", object }));
      await changeEach(command, terminal, kind, targets, async (client, { object }) => ({
        object: await kind.create(client, object),
        summary: "created",
      }));
    });
}

/** Undefined if the manifests have faults, which are printed. */
async function objectsOf(
  terminal: Terminal,
  recipe: Recipe,
  name: string | undefined,
  flags: CreateFlags,
): Promise<Resource[] | undefined> {
  if (!flags.file)
    return [
      await recipe.build(refOf(recipe.kind, name ?? missing("a name"), flags.atespace), flags, terminal),
    ];
  if (name !== undefined) throw new UsageError(`a manifest holds its own names: leave out '${name}', or -f.`);
  // The YAML parser and the validation rules take longer to load than most commands take to run.
  const { loadManifests } = await import("../manifest/load.js");
  return loadManifests(terminal, recipe.kind, flags.file, flags.atespace);
}
