import { createHash } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import {
  type Actor,
  ActorSchema,
  ActorState,
  type BerthClient,
  Code,
  ConnectError,
  outcomeUnknown,
  reasonOf,
  type WarmPool,
  WarmPoolSchema,
  watchActors,
  watchWorkers,
  type Worker,
  WorkerSchema,
  WorkerState,
} from "../../src/index.js";
import type { Change, History, Intent, Kind, Version } from "./history.js";

export function versionOf(object: Worker | Actor | WarmPool): Version {
  const { name, uid, version } = object.metadata!;
  const identity = { name, uid, version: Number(version) };
  if (object.$typeName === "berth.v1.WarmPool")
    return { kind: "pool", ...identity, digest: digestOf(toBinary(WarmPoolSchema, object)), state: "" };
  if (object.$typeName === "ateapi.Worker") {
    const { state, defaultRuntime, capacity, allocated, agent } = object.status!;
    return {
      kind: "worker",
      ...identity,
      digest: digestOf(toBinary(WorkerSchema, object)),
      state: WorkerState[state],
      sandboxClass: defaultRuntime?.sandboxClass,
      slots: capacity?.actors,
      allocated: allocated?.actors,
      connected: agent && agent.session !== "",
    };
  }
  const { state, workerAssignment, conditions, warmPool, claimId } = object.status!;
  return {
    kind: "actor",
    ...identity,
    digest: digestOf(toBinary(ActorSchema, object)),
    state: ActorState[state],
    // The workload names each template for its class.
    sandboxClass: object.actorTemplate?.name,
    host: workerAssignment?.worker?.name,
    sandboxId: workerAssignment?.sandboxId,
    pool: warmPool || undefined,
    claimId: claimId || undefined,
    reason: conditions.find(({ type }) => type === "Ready")?.reason,
  };
}

/** Makes a call and records it. Gives the object that it was answered with, or undefined if it failed. */
export async function recordCall<T extends Worker | Actor | WarmPool>(
  history: History,
  intent: Intent & { replica?: number },
  send: () => Promise<T | undefined>,
) {
  const startMs = performance.now();
  try {
    const object = await send();
    history.calls.push({ ...intent, startMs, endMs: performance.now(), result: versionOf(object!) });
    return object;
  } catch (thrown) {
    if (!(thrown instanceof ConnectError)) throw thrown;
    const error = {
      code: Code[thrown.code],
      reason: reasonOf(thrown),
      message: thrown.message,
      outcomeUnknown: outcomeUnknown(thrown),
    };
    history.calls.push({ ...intent, startMs, endMs: performance.now(), error });
    return undefined;
  }
}

/** Resolves once the watch is open, and records it until the client is closed. The store must be empty. */
export function recordWatch(history: History, watcher: string, kind: Kind, client: BerthClient) {
  const changes: Change[] = [];
  history.watches.push({ watcher, kind, changes });
  const updates = (kind === "worker" ? watchWorkers : watchActors)(client, { retriesMax: 1000 });
  return new Promise<void>((opened) => {
    async function follow() {
      for await (const update of updates) {
        if (update.type === "reset") throw new Error("it could not resume from its bookmark");
        if (update.type === "synced") opened();
        else {
          // Only the revision in a bookmark says how a worker's changes and an actor's interleave.
          const revision = Number(update.bookmark.split(".")[1]);
          const deleted = update.type === "deleted";
          changes.push({ revision, seenMs: performance.now(), object: versionOf(update.object), deleted });
        }
      }
    }
    follow()
      .catch((error) => history.incidents.push(`${watcher} ended: ${error}`))
      .finally(opened);
  });
}

function digestOf(bytes: Uint8Array) {
  return createHash("sha256").update(bytes).digest("hex").slice(0, 12);
}
