import { type Command, Option } from "commander";
import { CheckLedgerResponseSchema } from "../../../gen/berth/v1/fleet_pb.js";
import { CheckSnapshotsResponseSchema, SnapshotFault } from "../../../gen/berth/v1/snapshot_pb.js";
import type { BerthClient } from "../../client/client.js";
import { type CommonFlags, outputOption } from "../flags.js";
import { scopeOf } from "../output/audit.js";
import { countText } from "../output/cells.js";
import { isDocumentFormat, printDocument } from "../output/document.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

/** The audit reads every actor, and there may be millions. */
const CHECK_TIMEOUT_MS = 10 * 60_000;

const FAULT_TEXTS: Record<SnapshotFault, string> = {
  [SnapshotFault.UNSPECIFIED]: "differs",
  [SnapshotFault.MISSING]: "is missing from the store",
  [SnapshotFault.UNKNOWN]: "is unknown to the ledger; --remove-unknown removes it",
  [SnapshotFault.REMOVED]: "was unknown to the ledger, and has been removed",
  [SnapshotFault.NEWER]:
    "is newer than the ledger knows; 'berth recover' adopts it once the actor has crashed",
};

type Flags = CommonFlags & { readonly snapshots?: true; readonly removeUnknown?: true };

export function addCheckCommand(program: Command, terminal: Terminal): void {
  program
    .command("check")
    .summary("Audit the ledger")
    .description(
      `Check that the stored workers, actors and assignments agree, with each other and with what connected agents report. It exits 1 on any discrepancy, and gives up after ${CHECK_TIMEOUT_MS / 60_000} minutes.`,
    )
    .option("--snapshots", "Compare the ledger with the snapshot stores instead.")
    .addOption(
      new Option(
        "--remove-unknown",
        "Remove the snapshots whose actors the ledger does not know. It implies --snapshots.",
      ).implies({
        snapshots: true,
      }),
    )
    .addOption(outputOption())
    .addHelpText("after", examples("berth check", "berth check -o json", "berth check --snapshots"))
    .action((flags: Flags, command: Command) =>
      withSession(command, terminal, async ({ client }) => {
        if (flags.snapshots) return checkSnapshots(client, terminal, flags);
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

async function checkSnapshots(
  client: BerthClient,
  terminal: Terminal,
  { removeUnknown, output }: Flags,
): Promise<void> {
  const report = await client.snapshots.checkSnapshots({ removeUnknown }, { timeoutMs: CHECK_TIMEOUT_MS });
  const { findings, totalFindings, uncheckedStores } = report;
  const scope = `${countText(report.snapshots, "snapshot")} in the stores`;
  if (isDocumentFormat(output)) await printDocument(terminal, output, CheckSnapshotsResponseSchema, report);
  else if (totalFindings > 0n)
    terminal.print(
      findings.map(
        ({ snapshot, owner, fault }) =>
          `snapshot ${snapshot}${owner && ` of ${owner}`} ${FAULT_TEXTS[fault]}`,
      ),
    );
  else if (uncheckedStores.length === 0) terminal.print(`the ledger agrees with the ${scope}`);

  if (uncheckedStores.length > 0)
    terminal.fail(`no connected agent can list the store ${uncheckedStores.join(" or ")}; start one`);
  if (totalFindings > findings.filter(({ fault }) => fault === SnapshotFault.REMOVED).length)
    terminal.fail(`${countText(totalFindings, "difference")} among the ${scope}`);
}
