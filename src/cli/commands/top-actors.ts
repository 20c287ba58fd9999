import { create } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { SandboxUse } from "../../../gen/berth/v1/agent_pb.js";
import { type ActorMeasurement, MeasureActorsResponseSchema } from "../../../gen/berth/v1/usage_pb.js";
import { hostOf } from "../../model/actor.js";
import { ACTORS_MEASURED_AT_ONCE_MAX } from "../../model/limits.js";
import { metadataOf, present } from "../../model/refs.js";
import { atespaceOf, type Listing, pagesOf } from "../listing.js";
import { orNone } from "../output/cells.js";
import { isDocumentFormat, printDocument } from "../output/document.js";
import { align } from "../output/table.js";
import type { Session } from "../session.js";
import type { Terminal } from "../terminal.js";

const MIB = 2 ** 20;

/** Prints what the named actors really use, or else every running one. It fails if any could not be measured. */
export async function printActorUse(session: Session, terminal: Terminal, listing: Listing): Promise<void> {
  const { names, flags } = listing;
  const running = {
    ...listing,
    flags: { ...flags, state: names.length > 0 ? undefined : ActorState.RUNNING },
  };
  const rows = [["NAME", "CPU", "MEMORY", "DISK", "WORKER"]];
  const measured: ActorMeasurement[] = [];
  const all: Actor[] = [];
  for await (const page of pagesOf(session, running)) all.push(...(page as Actor[]));
  while (all.length > 0) {
    const some = new Map(
      all.splice(0, ACTORS_MEASURED_AT_ONCE_MAX).map((actor) => [metadataOf(actor).name, actor]),
    );
    const { actors } = await session.client.usage.measureActors({
      atespace: atespaceOf(listing),
      names: [...some.keys()],
    });
    measured.push(...actors);
    for (const { name, use } of actors)
      if (use) rows.push([name, ...useCells(use), orNone(hostOf(present(some.get(name))))]);
  }

  if (isDocumentFormat(flags.output))
    await printDocument(
      terminal,
      flags.output,
      MeasureActorsResponseSchema,
      create(MeasureActorsResponseSchema, { actors: measured }),
    );
  else if (rows.length > 1) terminal.print(align(rows));
  else if (measured.length === 0 && !terminal.failed)
    terminal.note(`No running actors in atespace ${atespaceOf(listing)}.`);
  for (const { name, error } of measured)
    if (error) terminal.fail(`actor ${name} was not measured: ${error}`);
}

function useCells({ cpuCores, memoryBytes, diskBytes }: SandboxUse): string[] {
  return [
    `${Math.round(1000 * cpuCores)}m`,
    ...[memoryBytes, diskBytes].map((bytes) => `${Math.round(bytes / MIB)}Mi`),
  ];
}
