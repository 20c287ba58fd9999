import { setMaxListeners } from "node:events";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { ActorState } from "../../gen/ateapi/actor_pb.js";
import type { MeasureReport } from "../../gen/berth/v1/agent_pb.js";
import type { ActorMeasurementSchema } from "../../gen/berth/v1/usage_pb.js";
import { actorRow, ACTORS } from "../domain/actors/tables.js";
import { ANSWER_MS_MAX, askToMeasure } from "../domain/agents/requests.js";
import { command, type Ledger } from "../domain/ledger.js";
import { assignmentKeyOf, workerNamed } from "../domain/workers/assignments.js";
import { stateOf } from "../model/actor.js";
import { hasFeatures, MEASURE } from "../model/features.js";
import { type Key, keyOf, present, type Ref } from "../model/refs.js";
import { isConnected } from "../model/worker.js";
import type { ControlPlane } from "./control-plane.js";

type Server = Pick<ControlPlane, "writer" | "answers">;

/** Asks each agent once for all of these actors that it hosts. */
export async function measureActors(
  server: Server,
  refs: readonly Ref[],
  signal: AbortSignal,
): Promise<MessageInitShape<typeof ActorMeasurementSchema>[]> {
  const runs = await server.writer.run(
    command("find runs", refs.map(actorRow), (ledger) => refs.map((ref) => runOf(ledger, ref))),
  );
  const measurable = runs.filter((run) => typeof run !== "string");
  // Each agent that is asked adds a listener.
  setMaxListeners(0, signal);
  const reports = await Promise.all(
    [...new Set(measurable.map(({ scope }) => scope))].map((worker) => {
      const sandboxIds = measurable.filter(({ scope }) => scope === worker).map(({ name }) => name);
      return askAgent(server, worker, sandboxIds, signal);
    }),
  );
  const uses = new Map(reports.flatMap((report) => Object.entries(report?.sandboxes ?? {})));
  return refs.map(({ name }, index) => {
    const run = present(runs[index]);
    if (typeof run === "string") return { name, error: run };
    const use = uses.get(run.name);
    return { name, use, error: use ? "" : `the agent of worker ${run.scope} gave no figures` };
  });
}

/** The key of the actor's assignment, or why it cannot be measured. */
function runOf(ledger: Ledger, ref: Ref): Key | string {
  const actor = ledger.get(ACTORS, keyOf(ref));
  if (!actor) return "it does not exist";
  const run = assignmentKeyOf(actor);
  if (!run) return `it is ${ActorState[stateOf(actor)]}`;
  const worker = workerNamed(ledger, run.scope);
  if (!hasFeatures(worker, [MEASURE])) return `worker ${run.scope} has no agent that measures`;
  return isConnected(worker) ? run : `the agent of worker ${run.scope} is disconnected`;
}

function askAgent(
  { writer, answers }: Server,
  worker: string,
  sandboxIds: string[],
  signal: AbortSignal,
): Promise<MeasureReport | undefined> {
  return answers.expecting(ANSWER_MS_MAX, signal, async (id, answered) => {
    await writer.run(
      command("ask for measurements", [], (ledger) => askToMeasure(ledger, worker, { id, sandboxIds })),
    );
    return (await answered)?.measured;
  });
}
