import type { Command } from "commander";
import type { Actor } from "../../gen/ateapi/actor_pb.js";
import { changeCommand, changeEach } from "./change.js";
import type { CommonFlags } from "./flags.js";
import { actors, hostOf, readinessOf } from "./kinds/actors.js";
import { type Kind, refsTo } from "./kinds/kind.js";
import { orNone } from "./output/cells.js";
import type { Terminal } from "./terminal.js";
import { examples } from "./usage.js";

export function addResumeCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "resume", actors)
    .summary("Place an actor on a worker of its class")
    .description(
      "Place an actor on a worker of its template's class. A worker with no agent only books the slot: starting the workload is then up to you.",
    )
    .addHelpText("after", examples("berth resume actor a1", "berth resume actor a1 -a team-a -o json"))
    .action((kind: Kind, names: string[], flags: CommonFlags, command: Command) =>
      changeEach(command, terminal, kind, refsTo(kind, names, flags.atespace), async ({ control }, ref) => {
        const { actor, resumed } = await control.resumeActor({ actor: ref });
        return { object: actor, summary: actor ? summarize(actor, resumed) : "resumed" };
      }),
    );
}

function summarize(actor: Actor, resumed: boolean): string {
  const already = resumed ? "" : "already ";
  const worker = orNone(hostOf(actor));
  return readinessOf(actor)?.reason === "NoAgent"
    ? `${already}placed on worker ${worker}, not started: the worker has no agent`
    : `${already}running on worker ${worker}`;
}
