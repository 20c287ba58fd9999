import type { Command } from "commander";
import { changeCommand, changeEach } from "../change.js";
import { type CommonFlags, poolSizeOption } from "../flags.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import { warmPools } from "../kinds/warm-pools.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

export function addScaleCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "scale", warmPools)
    .summary("Change how many actors a warm pool keeps ready")
    .description(
      "Change a warm pool's size, and return at once. Members beyond it are deleted; claimed actors stay.",
    )
    .addOption(
      poolSizeOption("How many actors to keep ready, which may be 0. Required.").makeOptionMandatory(),
    )
    .addHelpText("after", examples("berth scale warmpool web --size 20"))
    .action((kind: Kind, names: string[], flags: CommonFlags & { size: number }, command: Command) =>
      changeEach(command, terminal, kind, refsOf(kind, names, flags.atespace), async (client, ref) => {
        const { warmPool } = await client.warmPools.scaleWarmPool({ warmPool: ref, size: flags.size });
        return { object: warmPool, summary: `scaled to ${flags.size}` };
      }),
    );
}
