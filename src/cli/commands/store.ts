import { createReadStream } from "node:fs";
import type { Command } from "commander";
import type { LedgerReport } from "../../control/check.js";
import type { StoreOptions } from "../../control/store.js";
import type { StoreDriver } from "../../store/driver.js";
import { toNewFile, type Write } from "../new-file.js";
import { scopeOf } from "../output/audit.js";
import { countText } from "../output/cells.js";
import { addSettings } from "../settings.js";
import { storeOptions } from "../store-options.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";

const PROGRESS_INTERVAL_MS = 2000;

interface StoreFlags {
  readonly db: string;
  readonly dbTimeout: number;
}

export function addStoreCommand(program: Command, terminal: Terminal): void {
  const store = program
    .command("store")
    .summary("Migrate, back up or restore the database")
    .description("Work on the database itself. These commands need no server.")
    .addHelpText(
      "after",
      examples(
        "berth store backup monday.backup --db berth.db",
        "berth store backup - --db berth.db | berth store restore - --db postgres://berth@db/berth",
      ),
    );
  // Commander would accept them, and the command would go to ./berth.db and not to that server.
  store.hook("preAction", () => {
    if (Object.keys(program.opts()).length > 0)
      throw new UsageError(
        "'berth store' calls no server: leave out --server and its credentials, and give --db.",
      );
  });
  const add = (name: string, description: string): Command =>
    addSettings(store.command(name).description(description), storeOptions());

  add(
    "migrate",
    "Bring the database to this version's format, or create it. 'berth serve' does the same when it starts.",
  ).action((flags: StoreFlags) => migrate(flags, terminal));
  add("backup", "Write a consistent backup of the database. Servers may go on running.")
    .argument("<file>", "A new file, or - for standard output.")
    .action((file: string, flags: StoreFlags) => backUpTo(file, flags, terminal));
  add("restore", "Load a backup into a new database.")
    .argument("<file>", "The backup, or - for standard input.")
    .action((file: string, flags: StoreFlags) => restoreFrom(file, flags, terminal));
}

async function openAs({ db, dbTimeout }: StoreFlags, options: StoreOptions = {}): Promise<StoreDriver> {
  return (await import("../../control/store.js")).openStore(db, { ...options, timeoutMs: dbTimeout });
}

async function migrate(flags: StoreFlags, terminal: Terminal): Promise<void> {
  let outcome = "is up to date";
  const onMigrated = (from: number, to: number): void => {
    outcome =
      from === 0 ? `created at format version ${to}` : `migrated from format version ${from} to ${to}`;
  };
  const driver = await openAs(flags, { onMigrated });
  await driver.close();
  terminal.print(`${driver.name} ${outcome}`);
}

async function backUpTo(file: string, flags: StoreFlags, terminal: Terminal): Promise<void> {
  if (file === "-" && process.stdout.isTTY)
    throw new UsageError("a backup is binary; name a file, or pipe it");
  const { backUp } = await import("../../control/store.js");
  const driver = await openAs(flags, { asIs: true });
  try {
    const run = (write: Write): Promise<LedgerReport> =>
      backUp(driver, write, progressOn(terminal, "backed up"));
    conclude(
      terminal,
      `backed up ${driver.name}`,
      await (file === "-" ? run(writeOut) : toNewFile(file, run)),
    );
  } finally {
    await driver.close();
  }
}

async function restoreFrom(file: string, flags: StoreFlags, terminal: Terminal): Promise<void> {
  const { restore } = await import("../../control/store.js");
  const source = file === "-" ? terminal.streams.stdin : createReadStream(file);
  conclude(
    terminal,
    "restored the backup",
    await restore(source, () => openAs(flags), progressOn(terminal, "restored")),
  );
}

function writeOut(bytes: Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(bytes, (error) => {
      if (error) reject(new Error(`the backup's reader went away (${error.message})`));
      else resolve();
    });
  });
}

function progressOn(terminal: Terminal, verb: string): (rows: number) => void {
  let last = performance.now();
  return (rows) => {
    if (performance.now() - last < PROGRESS_INTERVAL_MS) return;
    last = performance.now();
    terminal.note(`${verb} ${countText(rows, "row")} so far`);
  };
}

function conclude(terminal: Terminal, what: string, report: LedgerReport): void {
  const verdict =
    report.totalDiscrepancies === 0n
      ? "the ledger is sound"
      : `warning: the ledger has ${report.totalDiscrepancies} discrepancies, see berth check`;
  terminal.note(`${what} ${scopeOf(report)}; ${verdict}`);
}
