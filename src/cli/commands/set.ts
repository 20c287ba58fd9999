import type { Command } from "commander";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { BerthClient } from "../../client/client.js";
import type { Ref } from "../../model/refs.js";
import { portsOption, type SettingFlags, settingOptions, settingsOf } from "../actor-settings.js";
import { changeEach } from "../change.js";
import { atespaceOption, type CommonFlags, outputOption, parsePath, type PartialRef } from "../flags.js";
import { actors } from "../kinds/actors.js";
import { refOf, refsOf } from "../kinds/kind.js";
import { type SecretFlags, secretFrom, secretOptions, secrets } from "../kinds/secrets.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";
import { addSetQuota } from "./set-quota.js";

interface Flags extends CommonFlags, SettingFlags {
  readonly template?: PartialRef;
  readonly removeLabel?: string[];
  readonly removeEnv?: string[];
  readonly privatePort?: number[];
}

export function addSetCommand(program: Command, terminal: Terminal): void {
  const parent = program
    .command("set")
    .summary("Change an actor's settings, a secret or a quota")
    .description("Change an actor's settings, replace a secret, or set an atespace's quota.")
    .addHelpText("after", examples("berth set actor a1 --ttl 30d", "berth set quota team-a --running 20"));
  addSetActor(parent, terminal);
  addSetSecret(parent, terminal);
  addSetQuota(parent, terminal);
}

function addSetSecret(parent: Command, terminal: Terminal): void {
  const command = parent
    .command("secret")
    .description("Replace a secret's value and its hosts. Running actors use the new one at once.")
    .argument("<name>", "The secret's name.")
    .addOption(atespaceOption())
    .addHelpText(
      "after",
      examples("berth set secret api-key --host api.example.com --from-file new-key.txt"),
    );
  for (const option of secretOptions()) command.addOption(option);
  command.action(async (name: string, flags: CommonFlags & SecretFlags) => {
    const secret = await secretFrom(terminal, refOf(secrets, name, flags.atespace), flags);
    await changeEach(command, terminal, secrets, [{ name }], async (client) => ({
      object: (await client.secrets.replaceSecret({ secret })).secret,
      summary: "replaced",
    }));
  });
}

function addSetActor(parent: Command, terminal: Terminal): void {
  const command = parent
    .command("actor")
    .alias("actors")
    .description(
      "Change an actor's labels, variables, timers, public ports or template. What is left out stays as it is. A new --ttl counts from now.",
    )
    .argument("<name...>", "One name or several.");
  for (const option of settingOptions()) command.addOption(option);
  command
    .option(
      "--template <name>",
      "Give a suspended actor this template, as NAME or ATESPACE/NAME. It must have the same class and volumes. The actor keeps its files, and then starts cold.",
      parsePath,
    )
    .option("--remove-label <key>", "A label to remove. Repeat the flag for more.", addName)
    .option("--remove-env <name>", "A variable to remove. Repeat the flag for more.", addName)
    .addOption(portsOption("--private-port", "A public port that is to need credentials again."))
    .addOption(atespaceOption())
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples("berth set actor a1 --ttl 30d --idle-suspend 5m", "berth set actor a1 --label team=a"),
    )
    .action((names: string[], flags: Flags) => {
      const { removeLabel: removeLabels, removeEnv, privatePort: removePublicPorts } = flags;
      const settings = { ...settingsOf(flags), removeLabels, removeEnv, removePublicPorts };
      const hasSettings = Object.values(settings).some((value) => value !== undefined);
      if (!hasSettings && !flags.template) throw new UsageError("say what to change, such as --ttl 30d.");
      return changeEach(
        command,
        terminal,
        actors,
        refsOf(actors, names, flags.atespace),
        async (client, actor) => {
          let object = flags.template && (await changeTemplate(client, actor, flags.template));
          if (hasSettings) object = (await client.settings.configureActor({ actor, settings })).actor;
          return { object, summary: "changed" };
        },
      );
    });
}

async function changeTemplate({ control }: BerthClient, ref: Ref, template: PartialRef): Promise<Actor> {
  const { metadata, workerSelector } = await control.getActor({ actor: ref });
  const actorTemplate = { atespace: ref.atespace, ...template };
  return control.updateActor({ actor: { metadata, workerSelector, actorTemplate } });
}

function addName(name: string, earlier: string[] = []): string[] {
  return [...earlier, name];
}
