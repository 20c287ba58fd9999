import type { Command } from "commander";
import { metadataOf } from "../model/refs.js";
import { subjectOf } from "./kinds/kind.js";
import type { Entry } from "./manifest/load.js";
import { serverOf, type Session, withSession } from "./session.js";
import type { Terminal } from "./terminal.js";

/** Reads the manifests that a command's `-f` names and, if they have no fault, connects and does the work. */
export async function withEntries(
  command: Command,
  terminal: Terminal,
  work: (session: Session, entries: Entry[]) => Promise<void>,
): Promise<void> {
  // Throws for a bad address, so that wrong usage is reported before any fault of a file.
  serverOf(command, terminal);
  const { file, atespace } = command.opts<{ file: string[]; atespace?: string }>();
  // The YAML parser and the validation rules take longer to load than most commands take to run.
  const { loadEntries } = await import("./manifest/load.js");
  const entries = await loadEntries(terminal, file, atespace);
  if (!entries) return;
  if (entries.length === 0) terminal.note("The manifests hold no object.");
  for (const { kind, object, skipped } of entries)
    if (skipped) terminal.print(`${subjectOf(kind, metadataOf(object), atespace)} skipped: ${skipped}`);
  const wanted = entries.filter(({ skipped }) => !skipped);
  await withSession(command, terminal, (session) => work(session, wanted));
}
