import type { Command } from "commander";
import type { Actor } from "../../gen/ateapi/actor_pb.js";
import { changeCommand, changeEach } from "./change.js";
import { coldStartOption } from "./flags.js";
import { actors, addressOf, hostOf, isUnderWay, readinessOf } from "./kinds/actors.js";
import { type Kind, refsTo } from "./kinds/kind.js";
import { orNone } from "./output/cells.js";
import type { Terminal } from "./terminal.js";
import { examples } from "./usage.js";
import { noWaitOption, timeoutOption, type WaitFlags } from "./waiting/flags.js";

export function addResumeCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "resume", actors)
    .summary("Start an actor on a worker of its class")
    .description(
      "Place an actor on a worker of its template's class, and wait until it is ready. A worker with no agent only books the slot: starting the workload is then up to you.",
    )
    .addOption(timeoutOption())
    .addOption(noWaitOption("it is placed"))
    .addOption(coldStartOption())
    .addHelpText(
      "after",
      examples("berth resume actor a1 --timeout 30s", "berth resume actors a1 a2 -a team-a --no-wait"),
    )
    .action(
      async (kind: Kind, names: string[], flags: WaitFlags & { allowColdStart?: true }, command: Command) => {
        const { awaitOperation } = await import("./waiting/operation.js");
        await changeEach(
          command,
          terminal,
          kind,
          refsTo(kind, names, flags.atespace),
          async (client, ref) => {
            const request = {
              actor: ref,
              noWait: flags.wait === false,
              allowColdStart: flags.allowColdStart,
            };
            const { actor, resumed } = await awaitOperation(client, terminal, ref, flags, (options) =>
              client.control.resumeActor(request, options),
            );
            return { object: actor, summary: actor ? summarize(actor, resumed) : "resumed" };
          },
        );
      },
    );
}

function summarize(actor: Actor, resumed: boolean): string {
  const already = resumed ? "" : "already ";
  const [worker, address] = [orNone(hostOf(actor)), addressOf(actor)];
  if (isUnderWay(actor)) return `placed on worker ${worker}, not ready yet`;
  return readinessOf(actor)?.reason === "NoAgent"
    ? `${already}placed on worker ${worker}, not started: the worker has no agent`
    : `${already}running on worker ${worker}${address ? `, at ${address}` : ""}`;
}
