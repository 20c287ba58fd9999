import type { Duplex, Readable } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Resources, SandboxRuntimeSchema, SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import type {
  FoundSnapshot,
  Sandbox,
  SandboxUse,
  SnapshotRef,
  StoredSnapshot,
} from "../../gen/berth/v1/agent_pb.js";

export type Runtime = MessageInitShape<typeof SandboxRuntimeSchema>;

/** What runs the sandboxes of one worker. The agent decides what to do and when; the driver knows how. */
export interface SandboxDriver {
  /** Registered as the worker's default runtime. Its class becomes the worker's, and can never change. */
  readonly runtime: Runtime;
  readonly restorableRuntimes?: Runtime[];
  readonly snapshots: Snapshots;
  /**
   * The features that the agent states to the server, such as `snapshot-streams`. With `endedRuns`, `salvage`
   * is added, with `connect`, `access`, and with `useOutbound`, `egress`.
   */
  readonly features?: readonly string[];
  /**
   * What this host will lose or fail at, and how to mend it. It is logged, and becomes the worker's
   * `Degraded` condition.
   */
  readonly warning?: { readonly reason: string; readonly message: string };
  /**
   * Without it, the ledger's id is forgotten when this process ends, and the next agent obeys a server on any
   * database.
   */
  readonly ledger?: LedgerRecord;
  /** Without it, the files of a run that ends badly are lost. */
  readonly endedRuns?: EndedRuns;
  /**
   * Called once, before anything else. Gives, by id, the sandboxes that an earlier agent process made
   * ready and that still run, and stops whatever else that process left.
   */
  recover(): Promise<ReadonlyMap<string, RunningSandbox>>;
  /**
   * Starts a sandbox, from `sandbox.restore` if that is set, and resolves once it is ready.
   * If it rejects, nothing of the sandbox may be left. Reject with a `SandboxFailure` to give a reason.
   * A driver that has `useOutbound` is given the sandbox's `outbound`.
   */
  start(sandbox: Sandbox, task: Task, outbound?: Outbound): Promise<RunningSandbox>;
  /**
   * The end of what a sandbox has written, also while it is starting or among the `endedRuns`. Undefined if
   * the driver has no such sandbox.
   */
  output?(sandboxId: string, bytesMax: number): Promise<Uint8Array | undefined>;
  /**
   * A stream that already holds what `output` would give, and goes on until the sandbox is removed. A slow reader
   * must neither hold up the workload nor fill the memory. Undefined if the driver has no such sandbox.
   */
  followOutput?(sandboxId: string, bytesMax: number): Readable | undefined;
  /**
   * What a sandbox that is ready really uses. Undefined if the driver has no such sandbox. An answer that takes more
   * than 8 seconds is dropped. With this member, the agent states the feature `measure`.
   */
  measure?(sandboxId: string): Promise<Usage | undefined>;
  /** Of the disk that holds the sandboxes' files. It is asked each second. While little is free, no new actors come. */
  diskSpace?(): Promise<DiskSpace>;
  /**
   * Connects to a port on the loopback of a sandbox that is ready. Rejects if nothing listens there, or if `signal`
   * aborts first. Undefined if the driver has no such sandbox. With this member, the agent opens a port for callers.
   */
  connect?(sandboxId: string, port: number, signal: AbortSignal): Promise<Duplex | undefined>;
  /**
   * Called whenever the server has spoken of a sandbox, which may be starting, adopted or unknown to the driver. Once
   * `outbound` has rules, hand it the sandbox's DNS queries and connections. The sandbox must have no other way out.
   */
  useOutbound?(sandboxId: string, outbound: Outbound): void;
}

/** The agent's side of one sandbox's outbound network. It enforces the actor's rules, and trusts nothing that it is given. */
export interface Outbound {
  readonly hasRules: boolean;
  /** The certificate, as PEM, that the sandbox must trust for intercepted TLS. */
  authority(): Promise<string>;
  /** The response to a DNS query, if it has one. `addressOf` gives the IPv4 address that stands for an allowed name. */
  answer(query: Buffer, addressOf: (hostname: string) => string): Buffer | undefined;
  /** Takes over a connection to the address of `hostname`. Destroying it must reset the program's side. */
  carry(connection: Duplex, hostname: string, port: number): void;
  /** Tells the actor's user why its network does not work. */
  failed(message: string): void;
}

export type Usage = Pick<SandboxUse, "cpuCores" | "memoryBytes" | "diskBytes">;

export interface DiskSpace {
  readonly freeBytes: number;
  readonly totalBytes: number;
}

/** The volumes of runs that were stopped unsaved. They stay, also across agent processes, until they are discarded. */
export interface EndedRuns {
  /** Where an operator finds them. */
  readonly location: string;
  /** The ids of their sandboxes. */
  list(): Promise<string[]>;
  /**
   * Writes them to a durable snapshot. Undefined if there are none. If it rejects, the error says where the
   * files are.
   */
  salvage(
    sandboxId: string,
    actorUid: string,
    snapshot: SnapshotRef,
    signal: AbortSignal,
  ): Promise<SavedSnapshot | undefined>;
  discard(sandboxId: string): Promise<void>;
}

/** Remembers which ledger the worker's files belong to, so that a server on another cannot have them removed. */
export interface LedgerRecord {
  /** What an earlier agent process saved, or empty. */
  readonly id: string;
  /** What someone must remove to start afresh, such as a directory's path. */
  readonly location: string;
  /** Resolves once the id would survive a crash. */
  save(id: string): Promise<void>;
}

/** A sandbox that has turned ready. The agent makes one call on it at a time, except that `resize` may come during `checkpoint`. */
export interface RunningSandbox {
  /** Where the workload listens, as HOST:PORT, or empty. */
  readonly address: string;
  /** Resolves if the workload ends without having been stopped. */
  readonly ended: Promise<SandboxFailure>;
  /**
   * Tells `listener` how many connections to `address` are open: at once, and after each change. Without it, such
   * connections do not keep the sandbox from being idle.
   */
  watchConnections?(listener: (connections: number) => void): void;
  /**
   * Writes a snapshot, after which the workload does no more work and `stop` follows.
   * If it rejects, the workload runs on, unless `ended` has resolved.
   */
  save(snapshot: SnapshotRef, task: Task): Promise<SavedSnapshot>;
  /**
   * Writes a durable snapshot whose memory and files are of one instant, and lets the workload run on, also if
   * it rejects. A driver whose sandboxes have it lists the feature `checkpoint`.
   */
  checkpoint?(snapshot: SnapshotRef, task: Pick<Task, "signal" | "advanced">): Promise<SavedSnapshot>;
  /**
   * Gives the running workload another size. A resource that is left out has no limit. If it rejects, the
   * size is as it was. After an agent's restart it may be asked for the size that it has, and must succeed.
   */
  resize(resources: Resources, task: Pick<Task, "signal">): Promise<void>;
  /**
   * Removes the sandbox, also after it has ended, and is called until it succeeds. Its snapshots stay and, if
   * it was not saved, its volumes go to the driver's `endedRuns`.
   */
  stop(): Promise<void>;
}

/** Where a driver keeps snapshots: local ones on the worker, and durable ones in a store that workers share. */
export interface Snapshots {
  /** Agents that give the same name can restore each other's durable snapshots. */
  readonly store: string;
  /** The snapshot, if it was written whole. An agent process may end between a save and its report. */
  find(actorUid: string, snapshot: SnapshotRef, signal?: AbortSignal): Promise<SavedSnapshot | undefined>;
  /** The uuids of the local snapshots. */
  listLocal(): Promise<string[]>;
  removeLocal(uuid: string): Promise<void>;
  /** Copies a local snapshot to the store, unless it is there already, and gives its URI. */
  upload(
    actorUid: string,
    snapshot: SnapshotRef,
    signal: AbortSignal,
    advanced?: () => void,
  ): Promise<string>;
  /**
   * The actor's durable snapshots whose volumes pass their checksums, highest generation first, and 16 at most.
   * One whose memory is damaged has the fidelity VOLUMES. `signal` aborts after an hour.
   * With the feature `shared-snapshots` it must first check `borrowed`, which lies with its writer's snapshots.
   */
  search?(
    actorUid: string,
    signal: AbortSignal,
    advanced?: () => void,
    borrowed?: SnapshotRef,
  ): Promise<FoundSnapshot[]>;
  /**
   * Removes an actor's durable snapshots, whole or partial, of a lower generation. With the feature
   * `shared-snapshots` it must spare `keepUuids`, which is otherwise empty.
   */
  sweep(actorUid: string, keepFromGeneration: number, keepUuids?: readonly string[]): Promise<void>;
  /** For the feature `shared-snapshots`: a page of all the durable snapshots. The first page's token is empty. */
  list?(pageToken: string, signal: AbortSignal, advanced?: () => void): Promise<StorePage>;
  /** For the same feature: removes snapshots that `list` gave. */
  remove?(snapshots: readonly StoredSnapshot[], signal: AbortSignal, advanced?: () => void): Promise<void>;
}

export interface StorePage {
  /** At most 1,000. */
  readonly snapshots: Pick<StoredSnapshot, "actorUid" | "generation" | "uuid" | "partial">[];
  /** Empty on the last page. */
  readonly nextPageToken: string;
}

export interface SavedSnapshot {
  /** What was really taken. */
  readonly fidelity: SnapshotFidelity;
  /** Empty for a local snapshot. */
  readonly uri: string;
  /** Why the fidelity is less than was asked for. The reason is `Unsupported` or `CheckpointFailed`. */
  readonly loss?: { readonly reason: string; readonly message: string };
}

/** Passed to a driver call that may take long. */
export interface Task {
  /** Aborts once the result is no longer wanted. The call should then clean up and reject. */
  readonly signal: AbortSignal;
  /** Tells those who wait what they are waiting for. `reason` is one word, such as `ProbePending`. */
  readonly progress: (reason: string, message: string) => void;
  /** Says that more bytes have been moved, which puts off the deadline. It is cheap, so call it for each chunk. */
  readonly advanced?: () => void;
}

/** Why a sandbox did not start, ended, or could not be saved. */
export class SandboxFailure extends Error {
  /** One word in UpperCamelCase, such as `Exited`. */
  readonly reason: string;
  /**
   * Whether a start would have worked on another worker. If so, this worker is benched: it gets no new actors
   * for a while.
   */
  readonly workerFault: boolean;

  constructor(reason: string, message: string, { workerFault = false }: { workerFault?: boolean } = {}) {
    super(message);
    this.reason = reason;
    this.workerFault = workerFault;
  }
}
