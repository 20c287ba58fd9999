import type { V1Pod } from "@kubernetes/client-node";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { AgentLog } from "../agent/messages.js";
import type { BerthClient } from "../client/client.js";
import { unlessNotFound } from "../client/errors.js";
import type { PodApi } from "./pod-api.js";
import { isOwn, labelsLeftOut, nextStep, type PodRef, type Scope, type Step } from "./pod-rules.js";

/** A pod that needs more calls than this keeps changing. It is tried again later, so that other pods get a turn. */
const CALLS_PER_TURN_MAX = 8;

export interface SyncContext {
  readonly client: BerthClient;
  readonly pods: PodApi;
  readonly scope: Scope;
  readonly log: AgentLog;
  readonly signal: AbortSignal;
}

/**
 * Brings one pod's worker up to date. Lists and watches only say where to look: every change rests on a fresh
 * read of the pod, and is followed by another. That second read is what lets two copies run at once:
 *
 * 1. This copy reads a pod that is Ready.
 * 2. The pod stops being Ready. The other copy finds the worker unavailable already, and does nothing.
 * 3. This copy marks the worker available, reads the pod again, and takes the mark back.
 */
export async function syncPod(ref: PodRef, context: SyncContext): Promise<void> {
  const { client, pods, scope, log, signal } = context;
  let worker = await unlessNotFound(client.control.getWorker({ worker: { name: ref.uid } }, { signal }));
  if (worker && !isOwn(worker, scope)) {
    log.warn(`${describePod(ref)}: left alone, since this controller did not create the worker`);
    return;
  }

  for (let calls = 0; ;) {
    const pod = await pods.get(ref, signal);
    let step = nextStep(pod, worker, scope);
    if (!step) return;
    for (; step; step = nextStep(pod, worker, scope)) {
      if (++calls > CALLS_PER_TURN_MAX) throw new Error("the pod keeps changing");
      worker = await applyStep(step, context);
      log.info(`${describePod(ref)}: ${describeStep(step, pod)}`);
    }
  }
}

export function describePod({ namespace, name, uid }: PodRef): string {
  return `pod ${namespace}/${name}, worker ${uid}`;
}

/** Gives the worker as the call left it. */
async function applyStep(
  { call, worker }: Step,
  { client, signal }: SyncContext,
): Promise<Worker | undefined> {
  const { control } = client;
  const named = { worker: { name: worker.metadata?.name } };
  switch (call) {
    case "create":
      return control.createWorker({ worker }, { signal });
    case "update":
      return control.updateWorker({ worker }, { signal });
    case "available":
      return (await control.markWorkerAvailable(named, { signal })).worker;
    case "unavailable":
      return (await control.markWorkerUnavailable(named, { signal })).worker;
    case "drain":
      return (await control.drainWorker(named, { signal })).worker;
    case "delete":
      await control.deleteWorker({ ...named, options: { uid: worker.metadata?.uid } }, { signal });
      return undefined;
  }
}

function describeStep(step: Step, pod: V1Pod | undefined): string {
  switch (step.call) {
    case "create":
    case "update": {
      const leftOut = pod ? labelsLeftOut(pod, step.worker) : [];
      const without = leftOut.length > 0 ? `, without the labels ${leftOut.join(", ")}` : "";
      return `${step.call}d at epoch ${step.worker.epoch}${without}`;
    }
    case "delete":
      return `deleted, since ${step.why}`;
    case "drain":
      return "draining";
    default:
      return `marked ${step.call}`;
  }
}
