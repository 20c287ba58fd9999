import type { Command } from "commander";
import { isSettled } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { QUEUE_SECONDS_MAX } from "../../model/duration.js";
import { changeCommand, changeEach } from "../change.js";
import { coldStartOption } from "../flags.js";
import { actors, placementText, warnOfStateLoss } from "../kinds/actors.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";
import { noWaitOption, timeoutOption, timeoutSeconds, type WaitFlags } from "../waiting/flags.js";
import { awaitOperation } from "../waiting/operation.js";

/** A queued call's deadline is this much later than the queue's, so that the server can say why it found no room. */
const REFUSAL_MS_MAX = 2000;

interface Flags extends WaitFlags {
  readonly queue?: true;
  readonly allowColdStart?: true;
}

export function addResumeCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "resume", actors)
    .summary("Start an actor on a worker of its class")
    .description(
      "Place an actor on a worker of its template's class, and wait until it is ready. On a worker with no agent this only books the slot: the command says 'not started' and exits 0, and starting the workload is up to you.",
    )
    .option(
      "--queue",
      "If no worker fits, wait in the queue for room, up to --timeout and at most an hour. The wait ends with the command.",
    )
    .addOption(timeoutOption())
    .addOption(noWaitOption("the actor is placed"))
    .addOption(coldStartOption())
    .addHelpText(
      "after",
      examples(
        "berth resume actor a1 --timeout 30s",
        "berth resume actor a1 --queue --timeout 10m",
        "berth resume actors a1 a2 -a team-a --no-wait",
      ),
    )
    .action(async (kind: Kind, names: string[], flags: Flags, command: Command) => {
      const queueSeconds = flags.queue && timeoutSeconds(flags, QUEUE_SECONDS_MAX, "--queue");
      const request = { noWait: flags.wait === false, allowColdStart: flags.allowColdStart, queueSeconds };
      const timeoutMs = queueSeconds ? queueSeconds * 1000 + REFUSAL_MS_MAX : flags.timeout;
      // With --queue, progress is shown even under --no-wait, since the call still waits for room.
      const waiting = { ...flags, wait: flags.queue ?? flags.wait };
      await changeEach(command, terminal, kind, refsOf(kind, names, flags.atespace), async (client, ref) => {
        const { actor, resumed } = await awaitOperation(client, terminal, ref, waiting, () =>
          client.control.resumeActor({ ...request, actor: ref }, { timeoutMs }),
        );
        if (resumed && actor && conditionOf(actor, "StateLost")?.reason === "ColdStart")
          warnOfStateLoss(terminal, actor);
        const already = actor && !resumed && isSettled(actor) ? "already " : "";
        return { object: actor, summary: actor ? already + placementText(actor) : "resumed" };
      });
    });
}
