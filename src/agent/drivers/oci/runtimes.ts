/** What differs between the OCI runtimes. */
export interface OciRuntime {
  readonly sandboxClass: string;
  /** Also the name of its Debian package. */
  readonly program: string;
  readonly flags: readonly string[];
  readonly runFlags: readonly string[];
  readonly checkpointFlags: readonly string[];
  /** Whether it can save and restore memory. */
  readonly checkpoints: boolean;
  /** Whether a sandbox can run on after its memory has been saved. */
  readonly liveCheckpoints: boolean;
  /** Whether its checkpoints may need `repairCheckpoint`. */
  readonly repairsCheckpoints: boolean;
  /** Whether it writes its pid file before the workload has started, so that its state must be asked for. */
  readonly earlyPidFile: boolean;
  /** Whether it runs a kernel of its own, whose process is the one in its pid file. */
  readonly ownKernel: boolean;
  /** For the one `exec` that needs a raw socket. Without them, runsc takes NET_RAW from every process. */
  readonly rawSocketFlags: readonly string[];
}

/** runsc's own overlay is off, since the agent mounts one over the root. */
const RUNSC_FLAGS = ["--network=none", "--overlay2=none"];

export const RUNTIMES = {
  gvisor: {
    sandboxClass: "gvisor",
    program: "runsc",
    flags: ["--platform=systrap", ...RUNSC_FLAGS],
    runFlags: [],
    // The snapshot store compresses, and faster.
    checkpointFlags: ["--compression=none"],
    checkpoints: true,
    liveCheckpoints: true,
    repairsCheckpoints: true,
    earlyPidFile: true,
    ownKernel: true,
    rawSocketFlags: ["--net-raw"],
  },
  runc: {
    sandboxClass: "runc",
    program: "runc",
    flags: [],
    // Otherwise runc removes the cgroup when the workload ends, and with it the record of a kill for memory.
    runFlags: ["--keep"],
    checkpointFlags: [],
    checkpoints: false,
    liveCheckpoints: false,
    repairsCheckpoints: false,
    earlyPidFile: false,
    ownKernel: false,
    rawSocketFlags: [],
  },
} as const satisfies Record<string, OciRuntime>;

/** The first runsc that is known to checkpoint a listener under epoll, by the date in its version. */
export const RUNSC_DATE_MIN = 20240729;

/** How an older runsc is run: it may have neither systrap nor a choice of compression. */
export const OLD_GVISOR: OciRuntime = {
  ...RUNTIMES.gvisor,
  flags: ["--platform=ptrace", ...RUNSC_FLAGS],
  checkpointFlags: [],
  liveCheckpoints: false,
  repairsCheckpoints: false,
};
