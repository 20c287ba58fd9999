import type { Command } from "commander";
import type { BerthClient } from "../client/client.js";
import { atespaceOption, type CommonFlags, kindArgument, outputOption } from "./flags.js";
import type { Kind, Resource } from "./kinds/kind.js";
import { printResources } from "./output/resources.js";
import { withSession } from "./session.js";
import type { Terminal } from "./terminal.js";

/** What became of one object. */
export interface Outcome {
  readonly object: Resource | undefined;
  /** Completes "KIND NAME ...", such as `created`. */
  readonly summary: string;
}

/** Starts a command of the form `berth VERB KIND NAME...`. */
export function changeCommand(program: Command, verb: string, ...kinds: Kind[]): Command {
  const command = program
    .command(verb)
    .addArgument(kindArgument(...kinds))
    .argument(
      "<name...>",
      "One name or several. A name that is refused does not stop the others, but the command then exits 1.",
    );
  if (kinds.some(({ scoped }) => scoped)) command.addOption(atespaceOption());
  return command.addOption(outputOption());
}

/**
 * Changes each target in turn, carrying on past a refusal. It prints a line for each as it is done or,
 * with `-o`, the objects at the end.
 */
export function changeEach<Target extends { readonly name: string }>(
  command: Command,
  terminal: Terminal,
  kind: Kind,
  targets: readonly Target[],
  change: (client: BerthClient, target: Target) => Promise<Outcome>,
): Promise<void> {
  const { output: format } = command.opts<CommonFlags>();
  const single = targets.length === 1;
  return withSession(command, terminal, async ({ client, attempt }) => {
    const objects: Resource[] = [];
    try {
      for (const target of targets) {
        const subject = `${kind.name} ${target.name}`;
        const outcome = await attempt(() => change(client, target), single ? undefined : subject);
        if (outcome && !format) terminal.print(`${subject} ${outcome.summary}`);
        if (outcome?.object) objects.push(outcome.object);
      }
    } finally {
      // Even if the connection broke, the caller must learn what was changed before that.
      if (format) await printResources(terminal, kind, [objects], { format, single });
    }
  });
}
