import { setTimeout as sleep } from "node:timers/promises";
import { type Driver, SandboxFailure, type SavedSnapshot, type SnapshotRef } from "../../src/index.js";
import type { Run } from "./history.js";

/** How long a start, a save or a resize takes, so that faults find actors in the states in between. */
const STEP_MS = 40;

/** Snapshots by uuid. */
export type Shelf = Map<string, SavedSnapshot & { actorUid: string; generation: number }>;

/** Runs nothing, and notes each sandbox in `runs`. A start fails if its snapshot was removed too soon. */
export function memoryDriver(worker: string, sandboxClass: string, durable: Shelf, runs: Run[]): Driver {
  const local: Shelf = new Map();
  const shelfOf = (snapshot: SnapshotRef) => (snapshot.local ? local : durable);

  function keep(shelf: Shelf, actorUid: string, { uuid, generation, fidelity }: SnapshotRef) {
    const saved = { actorUid, generation, fidelity, uri: shelf === local ? "" : `memory://${uuid}` };
    shelf.set(uuid, saved);
    return saved;
  }

  return {
    runtime: { sandboxClass },
    features: ["shared-snapshots", "checkpoint"],
    recover: async () => new Map(),
    async start({ id, actorUid, restore }) {
      if (restore && !shelfOf(restore).has(restore.uuid))
        throw new SandboxFailure("SnapshotMissing", `snapshot ${restore.uuid} is gone`);
      const run: Run = { worker, sandboxId: id, actorUid, startMs: performance.now() };
      runs.push(run);
      await sleep(STEP_MS);
      const save = (snapshot: SnapshotRef) =>
        sleep(STEP_MS).then(() => keep(shelfOf(snapshot), actorUid, snapshot));
      return {
        address: "",
        ended: new Promise(() => undefined),
        resize: () => sleep(STEP_MS),
        save,
        checkpoint: save,
        stop: async () => void (run.stopMs ??= performance.now()),
      };
    },
    snapshots: {
      store: "memory",
      find: async (_, snapshot) => shelfOf(snapshot).get(snapshot.uuid),
      listLocal: async () => [...local.keys()],
      removeLocal: async (uuid) => void local.delete(uuid),
      async upload(actorUid, snapshot) {
        if (!local.has(snapshot.uuid)) throw new Error(`snapshot ${snapshot.uuid} is gone`);
        return keep(durable, actorUid, snapshot).uri;
      },
      async sweep(actorUid, keepFromGeneration, keepUuids = []) {
        for (const [uuid, saved] of durable)
          if (
            saved.actorUid === actorUid &&
            saved.generation < keepFromGeneration &&
            !keepUuids.includes(uuid)
          )
            durable.delete(uuid);
      },
      async list(pageToken) {
        const uuids = [...durable.keys()]
          .filter((uuid) => uuid > pageToken)
          .sort()
          .slice(0, 1000);
        const snapshots = uuids.map((uuid) => ({ ...durable.get(uuid)!, uuid, partial: false }));
        return { snapshots, nextPageToken: uuids.at(-1) ?? "" };
      },
    },
  };
}
