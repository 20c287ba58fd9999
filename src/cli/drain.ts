import type { Command } from "commander";
import { changeCommand, changeEach } from "./change.js";
import { type Kind, refsTo } from "./kinds/kind.js";
import { workers } from "./kinds/workers.js";
import { countText } from "./output/cells.js";
import type { Terminal } from "./terminal.js";
import { examples } from "./usage.js";

export function addDrainCommand(program: Command, terminal: Terminal): void {
  changeCommand(program, "drain", workers)
    .summary("Stop placing actors on a worker, for good")
    .description("Stop placing actors on a worker. This cannot be undone. The actors that it has stay there.")
    .addHelpText("after", examples("berth drain worker w1"))
    .action((kind: Kind, names: string[], _flags: unknown, command: Command) =>
      changeEach(command, terminal, kind, refsTo(kind, names), async ({ control }, ref) => {
        const { worker } = await control.drainWorker({ worker: ref });
        const hosted = countText(worker?.status?.allocated?.actors ?? 0, "actor");
        return { object: worker, summary: `is draining, and hosts ${hosted}` };
      }),
    );
}
