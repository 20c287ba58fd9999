import { ConditionStatus } from "../../../gen/ateapi/common_pb.js";
import { EvacuationState, type Worker, WorkerSchema, WorkerState } from "../../../gen/ateapi/worker_pb.js";
import { listPages } from "../../client/pages.js";
import { formatQuantity, percentText, type NamedResource } from "../../model/quantity.js";
import { workerClass } from "../../model/sandbox-class.js";
import { isNamedResource, resourcesIn, type Size, workerSize } from "../../model/size.js";
import { countText, enumText, labelsText, orNone } from "../output/cells.js";
import type { Column } from "../output/table.js";
import { taintsText } from "../taints.js";
import type { Kind } from "./kind.js";

export const classColumn: Column<Worker> = { title: "CLASS", cell: (worker) => workerClass(worker) ?? "" };

/** Such as `ACTIVE,Cordoned`, since the state alone would suggest that such a worker takes any actor. */
export const stateColumn: Column<Worker> = {
  title: "STATE",
  cell: ({ status, taints }) =>
    [
      enumText(WorkerState, status?.state),
      status?.evacuation?.state === EvacuationState.RUNNING && "Evacuating",
      status?.cordoned && "Cordoned",
      taints.length > 0 && "Tainted",
    ]
      .filter(Boolean)
      .join(","),
};

export const taintsColumn: Column<Worker> = {
  title: "TAINTS",
  wide: true,
  cell: ({ taints }) => taintsText(taints),
};

export function hostedText(worker: Worker | undefined): string {
  return `hosts ${countText(worker?.status?.allocated?.actors ?? 0, "actor")}`;
}

/** Such as `Connected,Benched` or `Lost`. Empty on a placement-only worker. */
export function agentText({ status }: Worker): string {
  const words = status?.conditions.map((each) =>
    each.status === ConditionStatus.TRUE ? each.type : each.reason,
  );
  return words?.join(",") ?? "";
}

/** Booked against capacity, as `2/8 (25%)`. */
export function usageText({ status }: Worker, resource: keyof Size): string {
  const booked = workerSize(status?.allocated)[resource] ?? 0n;
  const capacity = workerSize(status?.capacity)[resource] ?? 0n;
  if (!booked && !capacity) return orNone("");
  const text = (amount: number | bigint) =>
    resource === "slots" ? String(amount) : formatQuantity(resource, BigInt(amount));
  return `${text(booked)}/${text(capacity)} (${percentText(Number(booked), Number(capacity))})`;
}

/** Each named resource that a worker has or has booked, as `usageText` gives it. */
export function namedUsage(worker: Worker): [NamedResource, string][] {
  const names = resourcesIn(workerSize(worker.status?.capacity), workerSize(worker.status?.allocated));
  return names.filter(isNamedResource).map((name) => [name, usageText(worker, name)]);
}

export const workers: Kind<Worker> = {
  name: "worker",
  plural: "workers",
  scoped: false,
  schema: WorkerSchema,
  listKey: "workers",
  columns: [
    classColumn,
    stateColumn,
    { title: "AGENT", cell: (worker) => orNone(agentText(worker)) },
    {
      title: "ACTORS",
      cell: ({ status }) => `${status?.allocated?.actors ?? 0}/${status?.capacity?.actors ?? 0}`,
    },
    { title: "POOL", cell: (worker) => worker.workerPool },
    { title: "NODE", wide: true, cell: (worker) => worker.nodeName },
    { title: "IPS", wide: true, cell: (worker) => orNone(worker.ips.join(",")) },
    { title: "LABELS", wide: true, cell: (worker) => labelsText(worker.labels) },
    taintsColumn,
  ],
  get: ({ control }, worker) => control.getWorker({ worker }),
  async *list({ control }) {
    for await (const page of listPages(control.listWorkers, {})) yield page.workers;
  },
  create: ({ control }, worker) => control.createWorker({ worker }),
  delete: ({ control }, worker) => control.deleteWorker({ worker }),
  classOf: workerClass,
};
