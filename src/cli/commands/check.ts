import type { Command } from "commander";
import { CheckLedgerResponseSchema } from "../../../gen/berth/v1/fleet_pb.js";
import { type CommonFlags, outputOption } from "../flags.js";
import { scopeOf } from "../output/audit.js";
import { countText } from "../output/cells.js";
import { isDocumentFormat, printDocument } from "../output/document.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

/** The audit reads every actor, and there may be millions. */
const CHECK_TIMEOUT_MS = 10 * 60_000;

export function addCheckCommand(program: Command, terminal: Terminal): void {
  program
    .command("check")
    .summary("Audit the ledger")
    .description(
      "Check that the stored workers, actors and assignments agree, with each other and with what connected agents report. It exits 1 on any discrepancy.",
    )
    .addOption(outputOption())
    .addHelpText("after", examples("berth check", "berth check -o json"))
    .action((flags: CommonFlags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        const report = await client.fleet.checkLedger({}, { timeoutMs: CHECK_TIMEOUT_MS });
        const { discrepancies, totalDiscrepancies: total } = report;
        if (isDocumentFormat(flags.output)) {
          await printDocument(terminal, flags.output, CheckLedgerResponseSchema, report);
        } else if (total === 0n) {
          terminal.print(`the ledger is sound ${scopeOf(report)}`);
        } else {
          terminal.print(discrepancies.map(({ subject, message }) => `${subject}: ${message}`));
        }
        if (total > 0n) {
          const shown = total > discrepancies.length ? ` (the first ${discrepancies.length} are listed)` : "";
          terminal.fail(`${countText(total, "discrepancy", "discrepancies")}${shown} ${scopeOf(report)}`);
        }
      }),
    );
}
