import type { Command } from "commander";
import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import { type ClaimActorResponse, ClaimActorResponseSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { type SettingFlags, settingOptions, settingsOf } from "../actor-settings.js";
import { atespaceOption, outputOption } from "../flags.js";
import { actors, placementText, statusText } from "../kinds/actors.js";
import { refOf } from "../kinds/kind.js";
import { warmPools } from "../kinds/warm-pools.js";
import { isDocumentFormat, printDocument } from "../output/document.js";
import { printResources } from "../output/resources.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { timeoutOption, type WaitFlags } from "../waiting/flags.js";
import { isLate } from "../waiting/operation.js";
import { timedOut } from "../waiting/wait-failed.js";

export function addClaimCommand(program: Command, terminal: Terminal): void {
  const claimCommand = program
    .command("claim")
    .summary("Take a ready actor out of a warm pool")
    .description(
      "Take an actor out of a warm pool for good, and print its name. If no member is ready, one is started cold, and the command waits for it. The same id gets the same actor, so a claim is safe to repeat.",
    )
    .argument("<pool>", "The warm pool's name.")
    .requiredOption("--id <id>", "Your own name for this claim, such as a session's id. Required.");
  for (const option of settingOptions()) claimCommand.addOption(option);
  claimCommand
    .addOption(atespaceOption())
    .addOption(timeoutOption("How long to wait for a cold start."))
    .addOption(outputOption())
    .addHelpText("after", examples("berth claim web --id job-17", "berth claim web --id job-17 -o json"))
    .action((name: string, flags: WaitFlags & SettingFlags & { id: string }, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const dueMs = performance.now() + flags.timeout;
        const claim = await client.warmPools
          .claimActor(
            { warmPool: refOf(warmPools, name, flags.atespace), id: flags.id, settings: settingsOf(flags) },
            { timeoutMs: flags.timeout },
          )
          .catch((error: unknown) => {
            if (!isLate(error, dueMs)) throw error;
            throw timedOut(flags.timeout, "claim with the same id again, to get any actor that was started");
          });
        await printClaim(terminal, claim, flags);
      }),
    );
}

async function printClaim(terminal: Terminal, claim: ClaimActorResponse, flags: WaitFlags): Promise<void> {
  const { actor, cold } = claim;
  if (!actor) throw new Error("the server's answer holds no actor");
  const { output: format } = flags;
  const name = actor.metadata?.name ?? "";
  if (isDocumentFormat(format)) await printDocument(terminal, format, ClaimActorResponseSchema, claim);
  else if (format) await printResources(terminal, actors, [[actor]], { format, single: true });
  else terminal.print(name);

  // A repeated claim returns the same actor, which may have stopped since. Fail, so that a script does not use it.
  if (actor.status?.state !== ActorState.RUNNING)
    terminal.fail(`this id has its actor already, and ${statusText(actor)}`);
  else if (cold) terminal.note(`actor ${name} claimed cold, as no member was ready: ${placementText(actor)}`);
  else terminal.note(`actor ${name} claimed warm: ${placementText(actor)}`);
}
