import { join } from "node:path";
import type { Container } from "../../../../gen/ateapi/template_pb.js";
import { SandboxFailure } from "../../driver.js";
import { capabilitiesOf } from "./capabilities.js";
import { GUEST_COMMAND } from "./guest-builds.js";
import type { ImageSettings } from "./image-settings.js";
import { RESOLVER_PATH, TRUST_ENVIRONMENT } from "./network-files.js";
import {
  AGENT_TOOLS_MOUNT,
  GATE_COMMAND,
  HOSTNAME,
  redirectCommand,
  TOOLS_MOUNT,
  tunnelCommand,
} from "./sandbox-tools.js";
import { seccompFor, type SeccompProfile } from "./seccomp.js";
import type { Bind } from "./volumes.js";

/** Far above the ids that images use, so that "every process of this user" means the tunnel alone. */
export const TUNNEL_USER = 2_000_000_001;
/** The program of a sandbox's first process. It is copied into the upper layer of the root. */
export const INIT_PATH = "/.berth/init";
/** Where the guest finds the variables of this run, for its commands. */
export const ENVIRONMENT_PATH = "/.berth/environment";
/** The size of /tmp and of /dev/shm. They are held in memory, and a sandbox may have no memory limit. */
const SCRATCH_BYTES_MAX = 256 * 2 ** 20;
/** Kernel files that would reveal the host or change its settings. */
const MASKED =
  `/proc/acpi /proc/asound /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug /proc/scsi
  /proc/timer_list /proc/timer_stats /sys/devices/virtual/powercap /sys/firmware`.split(/\s+/);
const READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

/** Variables that would change how the guest's Node runs. The guest hands them to the workload under their own names. */
const HIDDEN_FROM_GUEST = /^(?=NODE_|LD_|UV_|OPENSSL_|GLIBC_|MALLOC_|BERTH_GUEST_)/;
const HIDDEN_PREFIX = "BERTH_GUEST_PASS_";

export interface HostPaths {
  /** Outer mounts first. */
  readonly volumes: readonly Bind[];
  /** Only for a checkpoint taken by Berth 0.1. It has this mount and no init, and is restored only into the same. */
  readonly sockets?: string;
  readonly tools: string;
  readonly cgroup: string;
  /** Only for an interactive sandbox. */
  readonly guest?: GuestPaths;
  /** The file to mount as resolv.conf. */
  readonly resolver?: string;
  /** Whether the workload began with egress rules, and so waits for its network. */
  readonly gated?: boolean;
  readonly seccomp?: SeccompProfile;
}

export interface GuestPaths {
  /** Becomes /.berth. As a read-only mount, it cannot be renamed or replaced from the writable root. */
  readonly berth: string;
  readonly build: string;
  readonly tmp: string;
  /** Whether /tmp is gVisor's own file system, which a checkpoint saves, and which only keeps its data in `tmp`. */
  readonly tmpInCheckpoint: boolean;
  /** The guest then runs as root, and gives its programs the image's user itself. */
  readonly sudo: boolean;
}

export interface OciProcess extends Record<string, unknown> {
  readonly env: string[];
  readonly user: ImageSettings["user"];
}

/** A bundle's config.json. The limits are not in it, since the agent sets them on the cgroup. */
export function ociSpec(
  container: Container,
  image: ImageSettings,
  paths: HostPaths,
): Record<string, unknown> & { process: OciProcess } {
  const inert = ["nosuid", "nodev"];
  const special = (destination: string, type: string, ...options: string[]): object => ({
    destination,
    type,
    source: type,
    options,
  });
  const bind = (destination: string, source: string, access: "ro" | "rw"): object => ({
    destination,
    type: "bind",
    source,
    options: ["bind", access, ...inert],
  });
  const scratch = [...inert, "mode=1777", `size=${SCRATCH_BYTES_MAX}`];
  const isVolume = (path: string): boolean => paths.volumes.some(({ destination }) => destination === path);
  const { guest } = paths;
  const tmp = guest ? bind("/tmp", guest.tmp, "rw") : special("/tmp", "tmpfs", ...scratch);
  const tools = guest
    ? [
        bind("/.berth", guest.berth, "ro"),
        bind(TOOLS_MOUNT, guest.build, "ro"),
        bind(AGENT_TOOLS_MOUNT, paths.tools, "ro"),
      ]
    : [bind(TOOLS_MOUNT, paths.tools, "ro")];
  const init = paths.sockets ? [] : [...(paths.gated ? GATE_COMMAND : []), INIT_PATH, "--"];
  const etc = [
    bind("/etc/hosts", join(paths.tools, "hosts"), "ro"),
    ...(paths.resolver ? [bind(RESOLVER_PATH, paths.resolver, "ro")] : []),
  ];
  const command = guest ? guestCommand(container, image) : workloadCommand(container, image);
  return {
    ociVersion: "1.0.2",
    hostname: HOSTNAME,
    root: { path: "rootfs", readonly: !guest },
    ...(guest?.tmpInCheckpoint && { annotations: tmpfsOnDisk(guest.tmp) }),
    process: workloadProcess(container, image, [...init, ...command], paths),
    mounts: [
      special("/proc", "proc", ...inert, "noexec"),
      special("/sys", "sysfs", ...inert, "noexec", "ro"),
      special("/dev", "tmpfs", "nosuid", "mode=755", "size=65536"),
      special("/dev/pts", "devpts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"),
      special("/dev/shm", "tmpfs", ...scratch),
      ...(isVolume("/tmp") ? [] : [tmp]),
      ...tools,
      ...(paths.sockets ? [bind("/.berth/run", paths.sockets, "rw")] : []),
      ...(isVolume("/etc") ? [] : etc),
      ...paths.volumes.map(({ destination, source }) => bind(destination, source, "rw")),
    ],
    linux: {
      cgroupsPath: paths.cgroup,
      namespaces: ["pid", "network", "ipc", "uts", "mount"].map((type) => ({ type })),
      // The runtime adds /dev/null and its like.
      resources: { devices: [{ allow: false, access: "rwm" }] },
      // As under Docker, any user may listen on any port. gVisor allows that anyway.
      ...(paths.sockets ? {} : { sysctl: { "net.ipv4.ip_unprivileged_port_start": "0" } }),
      seccomp:
        paths.seccomp && seccompFor(paths.seccomp, capabilitiesOf(container.securityContext?.capabilities)),
      maskedPaths: MASKED,
      readonlyPaths: READ_ONLY,
    },
  };
}

/**
 * Has gVisor turn the mount of `source` into a tmpfs whose data lies in one file there. That takes no memory, and a
 * checkpoint can save it while a deleted file is open, which it cannot do for a directory of the host.
 */
function tmpfsOnDisk(source: string): Record<string, string> {
  const hint = { source, type: "tmpfs", share: "container", options: "rw,mode=1777" };
  return Object.fromEntries(
    Object.entries(hint).map(([key, value]) => [`dev.gvisor.spec.mount.tmp.${key}`, value]),
  );
}

/** The sandbox's end of the tunnel, which has nothing of the workload's capabilities or environment. */
export function tunnelProcess({ interactive }: { interactive: boolean }): object {
  const tools = interactive ? AGENT_TOOLS_MOUNT : TOOLS_MOUNT;
  return {
    args: tunnelCommand(tools),
    user: { uid: TUNNEL_USER, gid: TUNNEL_USER },
    cwd: "/",
    env: [`PATH=${tools}`],
    capabilities: {},
    noNewPrivileges: true,
  };
}

/** Sets the sandbox's iptables, and ends. */
export function redirectProcess({ interactive }: { interactive: boolean }): object {
  const held = ["CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_SYS_CHROOT"];
  return {
    ...tunnelProcess({ interactive }),
    args: redirectCommand(interactive ? AGENT_TOOLS_MOUNT : TOOLS_MOUNT),
    user: { uid: 0, gid: 0 },
    capabilities: { bounding: held, permitted: held, effective: held },
  };
}

/** As in Kubernetes, a `command` replaces the entrypoint and its arguments, and `args` only the arguments. */
function workloadCommand({ command, args }: Container, { entrypoint, cmd }: ImageSettings): string[] {
  const words =
    command.length > 0 ? [...command, ...args] : [...entrypoint, ...(args.length > 0 ? args : cmd)];
  if (words[0]) return words;
  throw new SandboxFailure("CommandNotFound", "neither the image nor the template has a command");
}

/** The image's own command is not run unasked. It is often a shell or an interpreter, which would exit at once. */
function guestCommand(container: Container, image: ImageSettings): string[] {
  const hasWorkload = container.command.length > 0 || container.args.length > 0;
  return hasWorkload ? [...GUEST_COMMAND, "--", ...workloadCommand(container, image)] : GUEST_COMMAND;
}

function workloadProcess(
  container: Container,
  { env, cwd, user }: ImageSettings,
  args: string[],
  { guest, gated }: HostPaths,
): OciProcess {
  if (user.uid === TUNNEL_USER)
    throw new SandboxFailure("ImageInvalid", `the image's user, ${TUNNEL_USER}, is kept for the tunnel`);
  const entries = [
    ...[`HOSTNAME=${HOSTNAME}`, ...env],
    ...(guest || gated ? TRUST_ENVIRONMENT : []),
    ...container.env.map(({ name, value }) => `${name}=${value}`),
  ];
  const lastOfEachName = new Map(entries.map((entry) => [entry.split("=")[0], entry]));
  const variables = [...lastOfEachName.values()];
  const bounding = capabilitiesOf(container.securityContext?.capabilities);
  const first = guest?.sudo && user.uid !== 0 ? { uid: 0, gid: 0 } : user;
  const held = first.uid === 0 ? bounding : [];
  return {
    args,
    user: first,
    cwd,
    env: guest
      ? [
          ...variables.map((entry) => entry.replace(HIDDEN_FROM_GUEST, HIDDEN_PREFIX)),
          `BERTH_GUEST_ENVIRONMENT=${ENVIRONMENT_PATH}`,
          ...(guest.sudo ? ["BERTH_GUEST_SUDO=1"] : []),
          ...(first === user ? [] : [`BERTH_GUEST_USER=${user.uid}:${user.gid}`]),
        ]
      : variables,
    capabilities: { bounding, permitted: held, effective: held },
    noNewPrivileges: true,
  };
}
