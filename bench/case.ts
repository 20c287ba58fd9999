import type { Server } from "./servers.js";

export interface Schedule {
  readonly rounds: number;
  readonly seconds: number;
  /** The length of the soak. */
  readonly minutes: number;
  /** Shrinks a case that supports it, to check that it works. */
  readonly tiny?: boolean;
}

export interface Case {
  readonly name: string;
  readonly summary: string;
  /** Left out of a run that names no case, since it takes long or needs more of the host. */
  readonly onlyIfNamed?: boolean;
  /** Resolves to the lines of its report. Rejects on a wrong answer, but not on a missed target. */
  readonly run: (schedule: Schedule) => Promise<string[]>;
}

/** A seeded server and the work that is timed on it. */
export interface Contender {
  readonly label: string;
  readonly server: Server;
  /** Further servers on the same database, which share the work. */
  readonly replicas?: readonly Server[];
  /** Runs before each of its turns, untimed. */
  readonly prepare?: () => Promise<void>;
  /** Makes a turn this many calls, all in flight together, in place of a closed loop. */
  readonly burstCalls?: number;
  /** In place of the usual number of calls in flight. */
  readonly inFlight?: number;
  /** Makes one call, and rejects unless the answer is the right one. */
  readonly call: () => Promise<void>;
  /** Rejects unless the server's state is what the answers promised; says what it found. */
  readonly audit?: () => Promise<string>;
}

/** Two contenders timed in turn, since a machine's noise moves the ratio of their rates much less than either rate. */
export interface Contest {
  readonly subject: () => Promise<Contender>;
  readonly baseline: () => Promise<Contender>;
  /** The least share of the baseline's calls per second that the subject should reach. */
  readonly ratioMin: number;
  /** The subject's p99 latency should stay within this many times its p50. */
  readonly tailMax?: number;
  /** The subject's peak resident memory should stay under this. */
  readonly residentMegabytesMax?: number;
}
