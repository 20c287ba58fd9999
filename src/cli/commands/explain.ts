import type { Command } from "commander";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { ExplainPlacementResponseSchema, PlacementRule } from "../../../gen/berth/v1/fleet_pb.js";
import { isWaiting, latestSnapshot } from "../../model/actor.js";
import { atespaceOption, coldStartOption, type CommonFlags, kindArgument, outputOption } from "../flags.js";
import { withHint } from "../hints.js";
import { actors, addressOf, snapshotText, statusText } from "../kinds/actors.js";
import { type Kind, refOf } from "../kinds/kind.js";
import { countText, sizeText } from "../output/cells.js";
import { isDocumentFormat, printDocument } from "../output/document.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

export function addExplainCommand(program: Command, terminal: Terminal): void {
  program
    .command("explain")
    .summary("Say where an actor would be placed, or why nowhere")
    .description(
      "Say where a resume would place an actor, or why nowhere, counting workers by the first rule that they fail. It changes nothing, and exits 0 either way.",
    )
    .addArgument(kindArgument(actors))
    .argument("<name>", "The actor's name.")
    .addOption(atespaceOption())
    .addOption(coldStartOption())
    .addOption(outputOption())
    .addHelpText("after", examples("berth explain actor a1", "berth explain actor a1 -o json"))
    .action((kind: Kind, name: string, flags: CommonFlags & { allowColdStart?: true }, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const actor = refOf(kind, name, flags.atespace);
        const answer = await client.fleet.explainPlacement({ actor, allowColdStart: flags.allowColdStart });
        if (isDocumentFormat(flags.output)) {
          await printDocument(terminal, flags.output, ExplainPlacementResponseSchema, answer);
        } else {
          const needsColdStart =
            answer.refusalReason && answer.exclusions.at(-1)?.rule === PlacementRule.RUNTIME;
          const summary = withHint(answer.summary, needsColdStart ? "allow_cold_start" : undefined);
          terminal.print(`actor ${name} (class ${answer.sandboxClass}): ${summary}`);
          // Only these rules' descriptions add to the summary: they name the taints, and count the cordons.
          for (const { rule, workers, description } of answer.exclusions) {
            if (rule === PlacementRule.TAINT || rule === PlacementRule.AVAILABLE)
              terminal.print(`${countText(workers, "worker")} ${description}`);
          }
          terminal.print(circumstances(await actors.get(client, actor)));
        }
      }),
    );
}

/** The facts about the actor itself that bear on its placement. */
function circumstances(actor: Actor): string[] {
  const [address, snapshot] = [addressOf(actor), latestSnapshot(actor)];
  const { state, desiredResources, appliedResources, warmPool, claimId } = actor.status ?? {};
  const applied = appliedResources ? `, and its applied size ${sizeText(appliedResources)}` : "";
  return [
    ...(state === ActorState.SUSPENDED ? [] : [statusText(actor)]),
    ...(isWaiting(actor) ? ["it is waiting in the queue for room"] : []),
    ...(desiredResources ? [`its desired size is ${sizeText(desiredResources)}${applied}`] : []),
    ...(warmPool
      ? [`it ${claimId ? `was claimed as ${claimId} from` : "is a member of"} warm pool ${warmPool}`]
      : []),
    ...(address ? [`it listens at ${address}`] : []),
    ...(snapshot ? [`its latest snapshot is ${snapshotText(snapshot)}`] : []),
  ];
}
