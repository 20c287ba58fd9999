// What a round records: plain data, which survives JSON. Times are milliseconds on the runner's clock.

export type Kind = "worker" | "actor";

/** One version of a worker, an actor or a warm pool, cut down to what the judge needs. */
export interface Version {
  /** Pools cannot be watched, so they are known only from answers. */
  readonly kind: Kind | "pool";
  readonly name: string;
  readonly uid: string;
  readonly version: number;
  /** Of the whole message, so that two versions of one number can be told apart. */
  readonly digest: string;
  readonly state: string;
  /** A worker's, once it has registered; an actor's template's. */
  readonly sandboxClass?: string;
  readonly slots?: number;
  readonly allocated?: number;
  /** Whether a worker's agent is attached. Absent if it never had one. */
  readonly connected?: boolean;
  readonly host?: string;
  readonly sandboxId?: string;
  /** The warm pool that made an actor, and the claim that has taken it. */
  readonly pool?: string;
  readonly claimId?: string;
  /** Of an actor's `Ready` condition. */
  readonly reason?: string;
}

/** What a call asks for. */
export interface Intent {
  readonly verb: string;
  readonly subject: string;
  /** `stops` and `deletes` may take an actor, or a pool's members, off a worker; `evacuates`, a worker's actors. */
  readonly effect?: "stops" | "deletes" | "evacuates";
  readonly claimId?: string;
  /** The class that a registration reports. */
  readonly sandboxClass?: string;
  /** The caller means to hang up if it has had no answer after this long. */
  readonly hangUpMs?: number;
}

export interface Call extends Intent {
  /** Absent if the client chose. */
  readonly replica?: number;
  readonly startMs: number;
  readonly endMs: number;
  /** Present exactly if the call was acknowledged. One that failed may have committed all the same. */
  readonly result?: Version;
  readonly error?: {
    readonly code: string;
    readonly reason?: string;
    readonly message: string;
    /** Whether the client said that the write may have been made. */
    readonly outcomeUnknown?: boolean;
  };
}

export interface Change {
  readonly revision: number;
  readonly seenMs: number;
  readonly object: Version;
  readonly deleted: boolean;
}

/** All that one watcher saw, from the empty store on. */
interface Watch {
  readonly watcher: string;
  readonly kind: Kind;
  readonly changes: Change[];
}

/** One sandbox, as its agent's driver saw it. */
export interface Run {
  readonly worker: string;
  readonly sandboxId: string;
  readonly actorUid: string;
  readonly startMs: number;
  stopMs?: number;
}

export interface Fault {
  readonly kind: string;
  /** The replicas that it struck. */
  readonly victims: number[];
  readonly startMs: number;
  /** When its cause was taken away. */
  readonly liftedMs: number;
  /** When every replica had committed again. */
  readonly endMs: number;
  /** From when the disk was known to be full, until `liftedMs`. */
  readonly fullMs?: number;
  /** No call may fail while it lasts. */
  readonly harmless?: boolean;
  /** The workers whose agents it ended for good, and when. */
  readonly lost?: { readonly workers: string[]; readonly atMs: number };
}

/** What the store holds once the faults and the clients have stopped. */
export interface Ending {
  readonly objects: Version[];
  readonly discrepancies: string[];
}

export interface History {
  readonly calls: Call[];
  readonly watches: Watch[];
  readonly runs: Run[];
  readonly faults: Fault[];
  /** What no fault excuses, such as a replica or an agent that ended of itself. */
  readonly incidents: string[];
  ending?: Ending;
}

/** A third of the default, so that a fault can outlast it without making the run long. */
export const GRACE_MS = 10_000;

/** The verb of the write that is sent to each replica all the time, to see whether it can commit. */
export const PROBE = "probe";

export function emptyHistory(): History {
  return { calls: [], watches: [], runs: [], faults: [], incidents: [] };
}

/** Each actor of this class books one GPU. The quota has fewer than the workers, and one worker fewer than its slots. */
export const GPUS = {
  sandboxClass: "microvm",
  name: "example.com/gpu",
  quota: 4,
  byWorker: { m0: 2, m1: 3 },
};
