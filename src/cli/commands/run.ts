import { createHash } from "node:crypto";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Command } from "commander";
import type { BerthClient } from "../../client/client.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { pathOf, type Ref } from "../../model/refs.js";
import { classOption, nonEmpty, quantityOption, resourcesOf, type SizeFlags } from "../flags.js";
import { stopSignal } from "../long-running.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { addExecOptions, checkCommand, type ExecFlags, EXIT_CODES, EXIT_NOT_RUN } from "./exec-flags.js";

/** If the CLI is killed, its actor is deleted this long after the last renewal. */
const TTL_SECONDS = 15 * 60;
/** Several renewals in a row can fail before a running command loses its actor. */
const RENEW_MS = 2 * 60_000;

interface Flags extends ExecFlags, SizeFlags {
  readonly sandboxClass: string;
  readonly keep?: true;
}

export function addRunCommand(program: Command, terminal: Terminal): void {
  const run = program
    .command("run")
    .summary("Run a command in a new sandbox")
    .description("Run a command in a new actor that is made from an image, and then delete the actor.")
    .usage("<image> [options] -- <command...>")
    .argument("<image>", "The image to run.", nonEmpty);
  addExecOptions(run)
    .option("--keep", "Keep the actor afterwards.")
    .addOption(classOption("The sandbox class of the worker to run on.").default("gvisor"))
    .addOption(quantityOption("cpu", "The cpu to book"))
    .addOption(quantityOption("memory", "The memory to book"))
    .addHelpText(
      "after",
      examples("berth run python:3.12 -- python -c 'print(1)'", "berth run alpine -it --keep -- sh") +
        EXIT_CODES,
    )
    .action(async (image: string, words: string[], flags: Flags, command: Command) => {
      checkCommand(command, words, "alpine");
      const [{ Sandbox }, { attachTerminal, startCommand }] = await Promise.all([
        import("../../client/sandbox/sandbox.js"),
        import("./exec-attach.js"),
      ]);
      terminal.exitCode = EXIT_NOT_RUN;
      await withSession(command, terminal, async ({ client }) => {
        const template = await templateFor(client, image, flags);
        const signal = stopSignal();
        const ttlSeconds = flags.keep ? 0 : TTL_SECONDS;
        const sandbox = await Sandbox.create(client, {
          atespace: flags.atespace,
          template,
          ttlSeconds,
          signal,
        });
        const { actor } = sandbox;
        const renew = (): void =>
          void client.settings.configureActor({ actor, settings: { ttlSeconds } }).catch(() => undefined);
        const renewals = flags.keep ? undefined : setInterval(renew, RENEW_MS);
        if (flags.keep) terminal.note(`actor ${actor.name} will be kept`);
        try {
          const running = await startCommand(sandbox, words, flags, terminal);
          if (signal.aborted) await running.kill();
          await attachTerminal(running, flags, terminal);
        } finally {
          clearInterval(renewals);
          const warn = (): void =>
            terminal.note(`cannot delete actor ${actor.name} now; it ends with its time to live`);
          if (!flags.keep) await sandbox.delete().catch(warn);
        }
      });
    });
}

/** The template is named for what it holds, so that each run of the same kind finds it. */
async function templateFor(client: BerthClient, image: string, flags: Flags): Promise<Ref> {
  const { sandboxClass, cpu, memory, atespace = DEFAULT_ATESPACE } = flags;
  const digest = createHash("sha256")
    .update(JSON.stringify([image, sandboxClass, cpu, memory]))
    .digest("hex");
  const words =
    image
      .replace(/.*\//, "")
      .toLowerCase()
      .slice(0, 32)
      .match(/[a-z0-9]+/g) ?? [];
  const metadata = { atespace, name: ["run", ...words, digest.slice(0, 10)].join("-") };
  try {
    await client.control.createActorTemplate({
      actorTemplate: {
        metadata,
        sandboxConfig: { sandboxClass },
        containers: [{ name: "main", image }],
        resources: resourcesOf(flags),
        interactive: true,
      },
    });
  } catch (error) {
    if (ConnectError.from(error).code !== Code.AlreadyExists) throw error;
    const found = await client.control.getActorTemplate({ actorTemplate: metadata });
    if (!found.interactive || found.containers[0]?.image !== image)
      throw new Error(
        `template ${pathOf(metadata)} is not the one that 'berth run' makes for ${image}; delete it`,
      );
  }
  return metadata;
}
