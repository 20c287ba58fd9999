import type { LocalSnapshot, SnapshotRef, Sweep } from "../../../gen/berth/v1/agent_pb.js";
import { messageOf } from "../../model/text.js";
import type { Snapshots } from "../driver.js";
import { type AgentLog, errorText, progressSender, type Send } from "../messages.js";

/** Sweeps beyond this are dropped, and the server asks again. */
const SWEEPS_WAITING_MAX = 10_000;

export interface KeeperHost {
  readonly log: AgentLog;
  readonly send: Send;
  readonly halted: AbortSignal;
  /** Whether the agent has a stream, and has been told all that the worker should have. */
  synced(): boolean;
  /** Whether a sandbox reads or writes this local snapshot. */
  inUse(uuid: string): boolean;
}

interface Upload {
  readonly actorUid: string;
  readonly abort: AbortController;
  readonly result: Promise<{ snapshotUri: string } | { error: string }>;
  /** The request that the result answers. */
  id: string;
}

/** Keeps the local snapshots that the server names, removes the rest, and carries out uploads and sweeps. */
export class SnapshotKeeper {
  readonly #snapshots: Snapshots;
  readonly #host: KeeperHost;
  readonly #kept = new Set<string>();
  /** The uploads under way, by snapshot uuid. A finished one is simply repeated if the server asks again. */
  readonly #uploads = new Map<string, Upload>();
  readonly #sweeps = new Map<string, Sweep>();
  #sweeping = false;
  #collecting = false;
  #collectionDue = false;

  constructor(snapshots: Snapshots, host: KeeperHost) {
    this.#snapshots = snapshots;
    this.#host = host;
  }

  /** Starts from all the local snapshots that a new stream has named. */
  reset(named: ReadonlyMap<string, LocalSnapshot>): void {
    this.#kept.clear();
    for (const [uuid, upload] of this.#uploads) if (!named.has(uuid)) upload.abort.abort();
    for (const local of named.values()) this.want(local);
  }

  want({ actorUid, snapshot, uploadId }: LocalSnapshot): void {
    if (!snapshot) return;
    this.keep(snapshot.uuid);
    const upload = this.#uploads.get(snapshot.uuid);
    if (upload) upload.id = uploadId;
    if (!uploadId) upload?.abort.abort();
    else if (!upload) this.#upload(actorUid, snapshot, uploadId);
  }

  keep(uuid: string): void {
    this.#kept.add(uuid);
  }

  drop(uuid: string): void {
    this.#kept.delete(uuid);
    this.#uploads.get(uuid)?.abort.abort();
    this.collect();
  }

  sweep(sweep: Sweep): void {
    if (this.#sweeps.has(sweep.actorUid) || this.#sweeps.size < SWEEPS_WAITING_MAX)
      this.#sweeps.set(sweep.actorUid, sweep);
    if (!this.#sweeping) void this.#sweepAll();
  }

  /** Removes the local snapshots that nothing needs. */
  collect(): void {
    this.#collectionDue = true;
    this.retry();
  }

  /** Runs a `collect` that failed or had to wait. */
  retry(): void {
    if (this.#collectionDue && !this.#collecting && this.#host.synced()) void this.#collectAll();
  }

  halt(): void {
    for (const upload of this.#uploads.values()) upload.abort.abort();
  }

  #upload(actorUid: string, snapshot: SnapshotRef, id: string): void {
    const abort = new AbortController();
    const upload = { actorUid, abort, id, result: this.#copy(actorUid, snapshot, abort.signal) };
    const { uuid } = snapshot;
    this.#uploads.set(uuid, upload);
    void upload.result.then((result) => {
      this.#uploads.delete(uuid);
      if (this.#host.halted.aborted) return;
      if (!this.#kept.has(uuid)) this.collect();
      else if (!upload.id) return;
      // It was called off, and asked for again before it had ended.
      else if (abort.signal.aborted) this.#upload(actorUid, snapshot, upload.id);
      else
        this.#host.send(uuid, {
          case: "upload",
          value: { snapshotUuid: uuid, uploadId: upload.id, ...result },
        });
    });
  }

  async #copy(actorUid: string, snapshot: SnapshotRef, signal: AbortSignal): Upload["result"] {
    try {
      const advanced = progressSender(this.#host.send, snapshot.uuid);
      return { snapshotUri: await this.#snapshots.upload(actorUid, snapshot, signal, advanced) };
    } catch (error) {
      if (!signal.aborted)
        this.#host.log.warn(`cannot upload snapshot ${snapshot.uuid}: ${messageOf(error)}`);
      return { error: errorText(error) };
    }
  }

  async #sweepAll(): Promise<void> {
    this.#sweeping = true;
    for (const [actorUid, sweep] of this.#sweeps) {
      this.#sweeps.delete(actorUid);
      // An upload that finished after the sweep of a deleted actor would stay in the store for ever.
      for (const upload of this.#uploads.values()) if (upload.actorUid === actorUid) await upload.result;
      if (this.#host.halted.aborted) return;
      try {
        await this.#snapshots.sweep(actorUid, sweep.keepFromGeneration, sweep.keepUuids);
        this.#host.send(`swept ${actorUid}`, { case: "swept", value: sweep });
      } catch (error) {
        this.#host.log.warn(
          `cannot remove old snapshots of the actor with uid ${actorUid}: ${messageOf(error)}`,
        );
      }
    }
    this.#sweeping = false;
  }

  async #collectAll(): Promise<void> {
    this.#collecting = true;
    this.#collectionDue = false;
    const failures: unknown[] = [];
    const fail = (error: unknown): undefined => void failures.push(error);
    for (const uuid of (await this.#snapshots.listLocal().catch(fail)) ?? []) {
      if (!this.#host.synced()) break;
      if (this.#kept.has(uuid) || this.#uploads.has(uuid) || this.#host.inUse(uuid)) continue;
      await this.#snapshots
        .removeLocal(uuid)
        .then(
          () => this.#host.log.info(`removed local snapshot ${uuid}, which the server no longer names`),
          fail,
        );
    }
    this.#collecting = false;
    if (failures.length === 0) {
      this.retry();
    } else {
      this.#collectionDue = true;
      this.#host.log.warn(`cannot remove unneeded local snapshots: ${messageOf(failures[0])}`);
    }
  }
}
