/** What differs between the OCI runtimes. */
export interface OciRuntime {
  readonly sandboxClass: string;
  /** Also the name of its Debian package. */
  readonly program: string;
  readonly flags: readonly string[];
  readonly runFlags: readonly string[];
  /** Whether it can save and restore memory. */
  readonly checkpoints: boolean;
  /** Whether it writes its pid file before the workload has started, so that its state must be asked for. */
  readonly earlyPidFile: boolean;
}

export const RUNTIMES = {
  gvisor: {
    sandboxClass: "gvisor",
    program: "runsc",
    // ptrace needs nothing of the host, and the relay's socket has to be one of the host's.
    flags: ["--platform=ptrace", "--network=none", "--host-uds=create"],
    runFlags: [],
    checkpoints: true,
    earlyPidFile: true,
  },
  runc: {
    sandboxClass: "runc",
    program: "runc",
    flags: [],
    // Otherwise the cgroup goes with the workload, and with it the record of a kill for memory.
    runFlags: ["--keep"],
    checkpoints: false,
    earlyPidFile: false,
  },
} as const satisfies Record<string, OciRuntime>;
