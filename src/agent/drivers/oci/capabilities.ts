import type { Capabilities } from "../../../../gen/ateapi/template_pb.js";

/** Docker's default set. */
const DEFAULT =
  `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID
  SETPCAP SETUID SYS_CHROOT`.split(/\s+/);
const OTHERS =
  `AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_LOCK IPC_OWNER
  LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST PERFMON SYSLOG SYS_ADMIN SYS_BOOT
  SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM`.split(
    /\s+/,
  );
const EVERY = [...DEFAULT, ...OTHERS];

export function unknownCapabilities({ add = [], drop = [] }: Partial<Capabilities> = {}): string[] {
  return [...add, ...drop].filter((name) => !["ALL", ...EVERY].includes(bareName(name)));
}

/** As in Kubernetes: `ALL` comes first, then what is added by name, then what is dropped by name. */
export function capabilitiesOf({ add = [], drop = [] }: Partial<Capabilities> = {}): string[] {
  const [added, dropped] = [add.map(bareName), drop.map(bareName)];
  const base = dropped.includes("ALL") ? [] : added.includes("ALL") ? EVERY : DEFAULT;
  const isHeld = (name: string): boolean => [...base, ...added].includes(name) && !dropped.includes(name);
  return EVERY.filter(isHeld).map((name) => `CAP_${name}`);
}

function bareName(name: string): string {
  return name.toUpperCase().replace(/^CAP_/, "");
}
