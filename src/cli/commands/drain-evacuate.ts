import { EvacuationState, MoveState, type Worker } from "../../../gen/ateapi/worker_pb.js";
import { EvacuateWorkerResponseSchema } from "../../../gen/berth/v1/capacity_pb.js";
import type { BerthClient } from "../../client/client.js";
import { PLAN_MOVES_MAX } from "../../model/limits.js";
import { pathOf, present, type Ref } from "../../model/refs.js";
import type { Format } from "../flags.js";
import { follow } from "../follow.js";
import { workers } from "../kinds/workers.js";
import { countText } from "../output/cells.js";
import { isDocumentFormat, printDocument } from "../output/document.js";
import { MOVE_TITLES, moveRow, moveText, tallyText } from "../output/moves.js";
import { printResources } from "../output/resources.js";
import { align } from "../output/table.js";
import type { Terminal } from "../terminal.js";

/** How long past its deadline to follow an evacuation. The server lets the saves in flight finish before it ends one. */
const OVERTIME_MS_MAX = 10 * 60_000;

interface EvacuationRequest {
  readonly worker: Ref;
  readonly timeoutSeconds: number;
  readonly allowColdStart?: boolean;
}

/** `drain --evacuate --dry-run`. Like the real thing, it fails if an actor would stay. */
export async function printPlan(
  client: BerthClient,
  terminal: Terminal,
  request: EvacuationRequest,
  format: Format | undefined,
): Promise<void> {
  const response = await client.capacity.evacuateWorker({ ...request, dryRun: true });
  const { plan } = response;
  if (isDocumentFormat(format)) await printDocument(terminal, format, EvacuateWorkerResponseSchema, response);
  else if (plan.length > 0) terminal.print(align([MOVE_TITLES, ...plan.map(moveRow)]));
  else terminal.note(`Worker ${request.worker.name} has no actors to move.`);

  if (plan.length === PLAN_MOVES_MAX) terminal.note(`A plan holds only the first ${PLAN_MOVES_MAX} actors.`);
  const blocked = plan.filter(({ state }) => state === MoveState.BLOCKED).length;
  if (blocked > 0)
    terminal.fail(`${countText(blocked, "actor")} would stay on worker ${request.worker.name}`);
}

/** `drain --evacuate`. */
export async function evacuate(
  client: BerthClient,
  terminal: Terminal,
  request: EvacuationRequest,
  format: Format | undefined,
): Promise<void> {
  const { name } = request.worker;
  const { worker: begun } = await client.capacity.evacuateWorker(request);
  if (!begun) throw new Error("the server's answer holds no worker");
  if (isRunning(begun))
    terminal.note(
      `evacuating worker ${name}. If this command is interrupted the evacuation goes on, and 'berth describe worker ${name}' shows it.`,
    );
  const worker = await showUntilEnded(terminal, versionsOf(client, terminal, request, begun));

  const {
    state,
    moved = 0,
    remaining = 0,
    moves = [],
    losses = [],
    movedWithLoss = 0,
  } = worker.status?.evacuation ?? {};
  for (const { actor, message } of losses)
    terminal.note(`warning: actor ${pathOf(present(actor))} moved with a loss. ${message}`);
  if (movedWithLoss > losses.length) terminal.note(`warning: so did ${movedWithLoss - losses.length} more`);
  if (format) await printResources(terminal, workers, [[worker]], { format, single: true });
  if (state === EvacuationState.COMPLETE) {
    if (!format) terminal.print(`worker ${name} evacuated: ${countText(moved, "actor")} moved`);
    return;
  }
  if (!format) terminal.print(align([MOVE_TITLES, ...moves.map(moveRow)]));
  const unnamed = remaining - moves.filter((move) => move.state !== MoveState.FAILED).length;
  terminal.fail(
    `the evacuation of worker ${name} is incomplete: ${tallyText(worker)}${unnamed > 0 ? ` (${unnamed} not listed)` : ""}. Mend what is named, and run this again.`,
  );
}

/** Prints what changes in each version of the worker, and returns the first in which the evacuation has ended. */
async function showUntilEnded(terminal: Terminal, versions: AsyncIterable<Worker>): Promise<Worker> {
  let shown = new Set<string>();
  for await (const worker of versions) {
    if (!isRunning(worker)) return worker;
    const lines = [
      ...(worker.status?.evacuation?.moves.map(moveText) ?? []),
      `worker ${worker.metadata?.name ?? ""}: ${tallyText(worker)}`,
    ];
    for (const line of lines) if (!shown.has(line)) terminal.note(line);
    shown = new Set(lines);
  }
  throw new Error("the evacuation is long past its deadline, and goes on. 'berth describe worker' shows it.");
}

/** The worker as the call left it, and then as it changes. */
async function* versionsOf(
  client: BerthClient,
  terminal: Terminal,
  { worker: ref, timeoutSeconds }: EvacuationRequest,
  begun: Worker,
): AsyncGenerator<Worker> {
  yield begun;
  const { uid, version = 0n } = begun.metadata ?? {};
  const signal = AbortSignal.timeout(timeoutSeconds * 1000 + OVERTIME_MS_MAX);
  let worker: Worker | undefined;
  for await (const update of follow(client, terminal, workers, { ...ref, signal })) {
    if (update.type !== "synced") worker = update.type === "put" ? (update.object as Worker) : undefined;
    if (update.type === "reset") continue;
    if (!worker?.metadata || worker.metadata.uid !== uid)
      throw new Error(`worker ${ref.name} was deleted before its evacuation ended`);
    // A replica that is behind could still show how an earlier evacuation ended.
    if (worker.metadata.version > version) yield worker;
  }
}

function isRunning({ status }: Worker): boolean {
  return status?.evacuation?.state === EvacuationState.RUNNING;
}
