import { constants } from "node:os";
import type { SeccompProfile } from "./seccomp.js";

const { EPERM, ENOSYS, EAFNOSUPPORT } = constants.errno;

/** System calls that reach beyond the sandbox, or into parts of the kernel that a workload has no need of. */
const REFUSED = {
  kernelCode: "init_module finit_module delete_module kexec_load kexec_file_load bpf uselib",
  mounts: `mount umount2 pivot_root mount_setattr move_mount open_tree fsopen fsconfig fsmount fspick
    open_by_handle_at quotactl quotactl_fd`,
  namespaces: "setns",
  wholeHost: "reboot swapon swapoff acct syslog settimeofday clock_settime vhangup fanotify_init",
  hardware: "iopl ioperm perf_event_open",
  keyrings: "add_key request_key keyctl",
  pages: "userfaultfd move_pages migrate_pages",
};

/** The flags of `clone` and `unshare` that make a namespace. In a new user namespace, a process has every capability. */
const NEW_NAMESPACE = {
  mount: 0x2_0000,
  cgroup: 0x200_0000,
  uts: 0x400_0000,
  ipc: 0x800_0000,
  user: 0x1000_0000,
  pid: 0x2000_0000,
  network: 0x4000_0000,
};

/** Socket families for the kernel's own cryptography, and for the hypervisor, which no namespace hides. */
const FAMILIES = { alg: 38, vsock: 40 };
/** The kernel reads only these bits of a family, so the filter must ignore the others too. */
const INT_BITS = 0xffff_ffff;

type Rule = SeccompProfile["syscalls"][number];

function refuse(names: string, errnoRet: number, first?: { mask: number; is: number }): Rule {
  const args = first && [
    { index: 0, op: "SCMP_CMP_MASKED_EQ" as const, value: first.mask, valueTwo: first.is },
  ];
  return { names: names.split(/\s+/), action: "SCMP_ACT_ERRNO", errnoRet, args };
}

/** What `--seccomp-profile default` stands for. No capability lifts any of it. */
export const DEFAULT_SECCOMP: SeccompProfile = {
  defaultAction: "SCMP_ACT_ALLOW",
  syscalls: [
    refuse(Object.values(REFUSED).join(" "), EPERM),
    ...Object.values(NEW_NAMESPACE).map((flag) => refuse("clone unshare", EPERM, { mask: flag, is: flag })),
    ...Object.values(FAMILIES).map((is) => refuse("socket", EAFNOSUPPORT, { mask: INT_BITS, is })),
    // A filter cannot see what these are asked to do. Told that the kernel lacks them, programs use the older calls.
    refuse("clone3 io_uring_setup io_uring_enter io_uring_register", ENOSYS),
  ],
};
