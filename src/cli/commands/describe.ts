import type { Command } from "commander";
import { describeActor } from "../describe/actor.js";
import { describePool } from "../describe/warm-pool.js";
import { describeWorker } from "../describe/worker.js";
import { atespaceOption, type CommonFlags, kindArgument } from "../flags.js";
import { actors } from "../kinds/actors.js";
import { type Kind, refOf } from "../kinds/kind.js";
import { warmPools } from "../kinds/warm-pools.js";
import { workers } from "../kinds/workers.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

export function addDescribeCommand(program: Command, terminal: Terminal): void {
  program
    .command("describe")
    .summary("Show a worker, an actor or a warm pool in full")
    .description(
      "Show one object with its conditions. A worker also has its evacuation and the actors that it hosts, an actor its sizes, its claim and its snapshots, and a warm pool the reason why it is short.",
    )
    .addArgument(kindArgument(workers, actors, warmPools))
    .argument("<name>", "Its name.")
    .addOption(atespaceOption())
    .addHelpText("after", examples("berth describe worker w1", "berth describe actor a1 -a team-a"))
    .action((kind: Kind, name: string, flags: CommonFlags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const describe = kind === workers ? describeWorker : kind === actors ? describeActor : describePool;
        terminal.print(await describe(client, refOf(kind, name, flags.atespace)));
      }),
    );
}
