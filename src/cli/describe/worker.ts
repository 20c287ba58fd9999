import type { SandboxRuntime } from "../../../gen/ateapi/common_pb.js";
import { EvacuationState, type Worker } from "../../../gen/ateapi/worker_pb.js";
import type { BerthClient } from "../../client/client.js";
import { listPages } from "../../client/pages.js";
import type { Ref } from "../../model/refs.js";
import { workerClass } from "../../model/sandbox-class.js";
import { agentText, namedUsage, stateColumn, usageText, workers } from "../kinds/workers.js";
import { enumText, labelsText, orNone, quantityText } from "../output/cells.js";
import { MOVE_TITLES, moveRow, tallyText } from "../output/moves.js";
import { taintsText } from "../taints.js";
import { conditionsSection, fieldLines, metadataFields, section, timeAndAge } from "./sections.js";

export async function describeWorker(client: BerthClient, ref: Ref): Promise<string[]> {
  const worker = await workers.get(client, ref);
  const hosted: string[][] = [];
  for await (const page of listPages(client.control.listWorkerActorAssignments, { worker: ref })) {
    for (const { actor, resources, releasing } of page.actorAssignments) {
      const size = [quantityText(resources, "cpu"), quantityText(resources, "memory")];
      hosted.push([orNone(actor?.atespace), orNone(actor?.name), ...size, releasing ? "releasing" : "held"]);
    }
  }
  return [
    ...fieldLines({
      Name: ref.name,
      Class: workerClass(worker) ?? "none: it has not registered, so it takes no actors",
      State: stateColumn.cell(worker),
      ...evacuationFields(worker),
      Agent: agentText(worker) || "none: actors are placed here, not started",
      "Snapshot store": worker.status?.agent?.snapshotStore,
      Slots: usageText(worker, "slots"),
      CPU: usageText(worker, "cpu"),
      Memory: usageText(worker, "memory"),
      ...Object.fromEntries(namedUsage(worker)),
      Labels: labelsText(worker.labels),
      Taints: taintsText(worker.taints),
      Pool: worker.workerPool,
      Namespace: worker.workerNamespace,
      Node: worker.nodeName,
      Pod: worker.workerPod,
      IPs: worker.ips.join(", "),
      Epoch: String(worker.epoch),
      Runtime: runtimeText(worker.status?.defaultRuntime),
      "Also restores": worker.status?.restorableRuntimes.map(runtimeText).join("; "),
      ...metadataFields(worker),
    }),
    ...conditionsSection(worker.status?.conditions),
    ...section("Moves", MOVE_TITLES, worker.status?.evacuation?.moves.map(moveRow) ?? []),
    ...section("Moved with a loss", MOVE_TITLES, worker.status?.evacuation?.losses.map(moveRow) ?? []),
    ...section("Actors", ["ATESPACE", "NAME", "CPU", "MEMORY", "SLOT"], hosted.sort()),
  ];
}

function evacuationFields(worker: Worker): Record<string, string | undefined> {
  const evacuation = worker.status?.evacuation;
  if (!evacuation) return {};
  return {
    Evacuation: `${enumText(EvacuationState, evacuation.state)}: ${tallyText(worker)}`,
    "Evacuation began": timeAndAge(evacuation.startTime),
  };
}

function runtimeText(runtime: SandboxRuntime | undefined): string {
  const attributes = runtime?.version?.attributes.map(({ key, value }) => `${key}=${value}`) ?? [];
  return [runtime?.sandboxClass, runtime?.version?.schemaVersion, ...attributes].filter(Boolean).join(" ");
}
