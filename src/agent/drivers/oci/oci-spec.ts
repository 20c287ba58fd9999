import { join } from "node:path";
import type { Container } from "../../../../gen/ateapi/template_pb.js";
import { SandboxFailure } from "../../driver.js";
import { capabilitiesOf } from "./capabilities.js";
import type { ImageSettings } from "./image-settings.js";
import { HOSTNAME, TOOLS_MOUNT, TUNNEL_COMMAND } from "./sandbox-tools.js";
import type { Bind } from "./volumes.js";

/** Far above the ids that images use, so that "every process of this user" means the tunnel alone. */
export const TUNNEL_USER = 2_000_000_001;
/** The program of a sandbox's first process. It is copied into the upper layer of the root. */
export const INIT_PATH = "/.berth/init";
/** The size of /tmp and of /dev/shm. They are held in memory, and a sandbox may have no memory limit. */
const SCRATCH_BYTES_MAX = 256 * 2 ** 20;
/** Kernel files that would reveal the host or change its settings. */
const MASKED =
  `/proc/acpi /proc/asound /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug /proc/scsi
  /proc/timer_list /proc/timer_stats /sys/devices/virtual/powercap /sys/firmware`.split(/\s+/);
const READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

export interface HostPaths {
  /** Outer mounts first. */
  readonly volumes: readonly Bind[];
  /** Only for a checkpoint taken by Berth 0.1. It has this mount and no init, and is restored only into the same. */
  readonly sockets?: string;
  readonly tools: string;
  readonly cgroup: string;
}

/** A bundle's config.json. The limits are not in it, since the agent sets them on the cgroup. */
export function ociSpec(container: Container, image: ImageSettings, paths: HostPaths): object {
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
  return {
    ociVersion: "1.0.2",
    hostname: HOSTNAME,
    root: { path: "rootfs", readonly: true },
    process: workloadProcess(container, image, paths.sockets ? [] : [INIT_PATH, "--"]),
    mounts: [
      special("/proc", "proc", ...inert, "noexec"),
      special("/sys", "sysfs", ...inert, "noexec", "ro"),
      special("/dev", "tmpfs", "nosuid", "mode=755", "size=65536"),
      special("/dev/pts", "devpts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"),
      special("/dev/shm", "tmpfs", ...scratch),
      ...(isVolume("/tmp") ? [] : [special("/tmp", "tmpfs", ...scratch)]),
      bind(TOOLS_MOUNT, paths.tools, "ro"),
      ...(paths.sockets ? [bind("/.berth/run", paths.sockets, "rw")] : []),
      ...(isVolume("/etc") ? [] : [bind("/etc/hosts", join(paths.tools, "hosts"), "ro")]),
      ...paths.volumes.map(({ destination, source }) => bind(destination, source, "rw")),
    ],
    linux: {
      cgroupsPath: paths.cgroup,
      namespaces: ["pid", "network", "ipc", "uts", "mount"].map((type) => ({ type })),
      // The runtime adds /dev/null and its like.
      resources: { devices: [{ allow: false, access: "rwm" }] },
      // As under Docker, any user may listen on any port. gVisor allows that anyway.
      ...(paths.sockets ? {} : { sysctl: { "net.ipv4.ip_unprivileged_port_start": "0" } }),
      maskedPaths: MASKED,
      readonlyPaths: READ_ONLY,
    },
  };
}

/** The sandbox's end of the tunnel, which has nothing of the workload's capabilities or environment. */
export const TUNNEL_PROCESS = {
  args: TUNNEL_COMMAND,
  user: { uid: TUNNEL_USER, gid: TUNNEL_USER },
  cwd: "/",
  env: [`PATH=${TOOLS_MOUNT}`],
  capabilities: {},
  noNewPrivileges: true,
};

/** As in Kubernetes, a `command` replaces the entrypoint and its arguments, and `args` only the arguments. */
function workloadProcess(
  container: Container,
  { entrypoint, cmd, env, cwd, user }: ImageSettings,
  init: string[],
): object {
  const { command, args: given, securityContext } = container;
  const args =
    command.length > 0 ? [...command, ...given] : [...entrypoint, ...(given.length > 0 ? given : cmd)];
  if (!args[0])
    throw new SandboxFailure("CommandNotFound", "neither the image nor the template has a command");
  if (user.uid === TUNNEL_USER)
    throw new SandboxFailure("ImageInvalid", `the image's user, ${TUNNEL_USER}, is kept for the tunnel`);
  const entries = [`HOSTNAME=${HOSTNAME}`, ...env, ...container.env.map((e) => `${e.name}=${e.value}`)];
  const lastOfEachName = new Map(entries.map((entry) => [entry.split("=")[0], entry]));
  const bounding = capabilitiesOf(securityContext?.capabilities);
  const held = user.uid === 0 ? bounding : [];
  return {
    args: [...init, ...args],
    user,
    cwd,
    env: [...lastOfEachName.values()],
    capabilities: { bounding, permitted: held, effective: held },
    noNewPrivileges: true,
  };
}
