// What a pod's worker should be, and the next call that brings it there. Nothing here does I/O.
import { create } from "@bufbuild/protobuf";
import type { V1Pod } from "@kubernetes/client-node";
import { type Worker, WorkerSchema, WorkerState } from "../../gen/ateapi/worker_pb.js";
import { type Labels, sameLabels } from "../model/labels.js";
import { isLabelKey, isLabelValue } from "../model/names.js";

export const POOL_LABEL = "ate.dev/worker-pool";
/** Marks a worker as a controller's, and names the cluster. A pod's own label of this key is never copied. */
export const CLUSTER_LABEL = "berth.dev/cluster";
/** Injectors that put a sidecar first name the pod's own container here. */
const MAIN_CONTAINER_ANNOTATION = "kubectl.kubernetes.io/default-container";
/** A worker takes 64 labels, two of which are the pool's and the cluster's. */
const COPIED_LABELS_MAX = 62;

export interface PodRef {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

/** The pods that one controller answers for. */
export interface Scope {
  readonly cluster: string;
  /** Absent for all. */
  readonly namespace?: string;
}

export type Step =
  | { readonly call: "create" | "update" | "available" | "unavailable" | "drain"; readonly worker: Worker }
  | { readonly call: "delete"; readonly worker: Worker; readonly why: string };

export function refOfPod({ metadata }: V1Pod): PodRef {
  return { namespace: metadata?.namespace ?? "", name: metadata?.name ?? "", uid: metadata?.uid ?? "" };
}

export function refOfWorker(worker: Worker): PodRef {
  return { namespace: worker.workerNamespace, name: worker.workerPod, uid: worker.metadata?.name ?? "" };
}

export function isOwn(worker: Worker, { cluster, namespace = worker.workerNamespace }: Scope): boolean {
  return (
    worker.labels[CLUSTER_LABEL] === cluster &&
    worker.workerNamespace === namespace &&
    worker.workerPod !== "" &&
    worker.workerPodUid === worker.metadata?.name &&
    !worker.status?.createdBy
  );
}

/** Undefined once the worker is as it should be. `pod` is undefined if it is gone. */
export function nextStep(pod: V1Pod | undefined, worker: Worker | undefined, scope: Scope): Step | undefined {
  if (!worker) return pod && wantsWorker(pod) ? { call: "create", worker: workerFor(pod, scope) } : undefined;
  if (!pod) return { call: "delete", worker, why: "the pod is gone" };
  if (hasEnded(pod)) return { call: "delete", worker, why: "the pod has ended" };

  const wanted = workerFor(pod, scope);
  // A worker's addresses cannot change, and the old one may by now be another pod's.
  if (wanted.ips.length > 0 && !worker.ips.every((ip) => wanted.ips.includes(ip)))
    return { call: "delete", worker, why: "the pod has a new address" };

  const state = worker.status?.state;
  if (pod.metadata?.deletionTimestamp && state !== WorkerState.DRAINING) return { call: "drain", worker };

  // Mark a worker unavailable before updating it, and available only after, so that no actor is placed by old labels.
  const serves = isReady(pod) && poolOf(pod) !== undefined;
  if (!serves && state === WorkerState.ACTIVE) return { call: "unavailable", worker };
  const epoch = wanted.epoch > worker.epoch ? wanted.epoch : worker.epoch;
  if (epoch !== worker.epoch || !sameLabels(wanted.labels, worker.labels))
    return { call: "update", worker: { ...worker, labels: wanted.labels, epoch } };
  return serves && state === WorkerState.UNAVAILABLE ? { call: "available", worker } : undefined;
}

/** The keys of the pod's labels that are not on its worker. */
export function labelsLeftOut(pod: V1Pod, { labels }: Worker): string[] {
  return Object.entries(pod.metadata?.labels ?? {}).flatMap(([key, value]) =>
    labels[key] === value ? [] : key,
  );
}

function wantsWorker(pod: V1Pod): boolean {
  return (
    poolOf(pod) !== undefined && ipsOf(pod).length > 0 && !hasEnded(pod) && !pod.metadata?.deletionTimestamp
  );
}

/** The worker has no class yet: only its own agent may report one. */
function workerFor(pod: V1Pod, { cluster }: Scope): Worker {
  const { namespace, name, uid } = refOfPod(pod);
  return create(WorkerSchema, {
    metadata: { name: uid },
    workerNamespace: namespace,
    workerPool: poolOf(pod),
    workerPod: name,
    workerPodUid: uid,
    nodeName: pod.spec?.nodeName,
    ips: ipsOf(pod),
    labels: { ...labelsOf(pod), [CLUSTER_LABEL]: cluster },
    epoch: BigInt(restartsOf(pod) + 1),
  });
}

/** Sorted before they are cut, so that two copies of the controller keep the same ones. */
function labelsOf(pod: V1Pod): Labels {
  const { [POOL_LABEL]: pool, ...others } = pod.metadata?.labels ?? {};
  const copied = Object.entries(others)
    .filter(([key, value]) => key !== CLUSTER_LABEL && isLabelKey(key) && isLabelValue(value))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .slice(0, COPIED_LABELS_MAX);
  return { ...Object.fromEntries(copied), ...(pool !== undefined && { [POOL_LABEL]: pool }) };
}

function restartsOf({ metadata, spec, status }: V1Pod): number {
  const main = metadata?.annotations?.[MAIN_CONTAINER_ANNOTATION] ?? spec?.containers[0]?.name;
  return status?.containerStatuses?.find(({ name }) => name === main)?.restartCount ?? 0;
}

function poolOf({ metadata }: V1Pod): string | undefined {
  return metadata?.labels?.[POOL_LABEL];
}

function ipsOf({ status }: V1Pod): string[] {
  return status?.podIPs?.map(({ ip }) => ip) ?? [];
}

export function isReady({ status }: V1Pod): boolean {
  return status?.conditions?.find(({ type }) => type === "Ready")?.status === "True";
}

export function hasEnded({ status }: V1Pod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}
