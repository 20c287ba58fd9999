import { isIP } from "node:net";
import { join } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { startTracing } from "../../tracing/tracing.js";
import { type EgressFlags, egressOptions, egressSettings } from "../egress-options.js";
import {
  directoryPath,
  diskBytes,
  dnsLabel,
  listenAddress,
  nonEmpty,
  parseCount,
  quantityOption,
  type SizeFlags,
} from "../flags.js";
import { capacityOf, SLOTS_PER_CPU } from "../host-capacity.js";
import { type ImageFlags, imageOptions } from "../image-options.js";
import { logTo, stopSignal } from "../long-running.js";
import { withSession } from "../session.js";
import { addSettings, isSwitchedOn } from "../settings.js";
import { type SnapshotFlags, snapshotOptions, snapshotSettings } from "../snapshot-options.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

const DATA_ROOT = "berth-data";

interface Flags extends EgressFlags, SnapshotFlags, SizeFlags, ImageFlags {
  readonly name: string;
  readonly actors?: number;
  readonly dataDir?: string;
  /** In bytes. */
  readonly minFreeDisk?: number;
  readonly driver: "process" | "gvisor" | "runc";
  readonly relayHost?: string;
  readonly seccompProfile?: string;
  readonly accessListen?: string;
  readonly accessAdvertise?: string;
}

export function addAgentCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command("agent")
    .summary("Run a worker's agent, which starts its actors")
    .description(
      "Run a worker's agent, which starts, saves and stops the actors that are placed there.\n\n" +
        "The gvisor and runc drivers run a container's image in a sandbox, and need root. Their actors outlive the agent, and the next one adopts them.\n\n" +
        "The process driver runs a container's command as a child of the agent, with the agent's privileges. It isolates nothing, uses no image and limits neither cpu nor memory. Its actors end with the agent, and are then CRASHED with their last durable snapshot: suspend them first.",
    )
    .addHelpText(
      "after",
      examples(
        "berth agent --name w1 --driver process --create",
        "berth agent --name w2 --driver process --actors 4 --snapshot-dir /mnt/snapshots",
        "berth agent --name w3 --driver gvisor --create --image-dir /srv/images",
        "berth agent --name r1 --driver runc --create --seccomp-profile default",
        "berth agent --name w4 --driver gvisor --create --snapshot-store s3://my-bucket/berth",
      ),
    );
  addSettings(command, agentOptions());
  command.action((flags: Flags) => {
    const create = isSwitchedOn(command, "create");
    const { driver, imageDir, insecureRegistry: insecureRegistries, relayHost } = flags;
    if (driver === "process" && (imageDir ?? insecureRegistries ?? relayHost))
      command.error("error: --image-dir, --insecure-registry and --relay-host are for gvisor and runc");
    if (driver === "process" && (flags.egressRoute ?? flags.egressPrivate))
      command.error("error: --egress-route and --egress-private are for gvisor and runc");
    if (driver !== "runc" && flags.seccompProfile)
      command.error("error: --seccomp-profile is for runc; gVisor always has a filter of its own");
    return withSession(command, terminal, async ({ client }) => {
      const signal = stopSignal();
      const { name: worker, dataDir = join(DATA_ROOT, "workers", worker) } = flags;
      const log = logTo(terminal);
      await startTracing("berth-agent", log);
      const capacity = capacityOf(flags);
      const access = { accessListen: flags.accessListen, accessAdvertise: flags.accessAdvertise };
      const options = {
        ...access,
        ...snapshotSettings(flags),
        client,
        worker,
        capacity,
        create,
        dataDir,
        minFreeDiskBytes: flags.minFreeDisk,
        log,
        signal,
      };
      if (driver === "process") {
        const { runProcessAgent } = await import("../../agent/drivers/process/process-agent.js");
        await runProcessAgent(options);
      } else {
        const { runOciAgent } = await import("../../agent/drivers/oci/oci-agent.js");
        await runOciAgent({
          ...options,
          ...egressSettings(flags),
          sandboxClass: driver,
          imageDir,
          insecureRegistries,
          relayHost,
          seccompProfile: flags.seccompProfile,
        });
      }
      log.info("stopped");
    });
  });
}

function agentOptions(): Option[] {
  return [
    new Option("--name <worker>", "The worker that this agent serves. Required.")
      .argParser(dnsLabel)
      .makeOptionMandatory(),
    new Option("--driver <driver>", "What runs the actors. It is also the worker's sandbox class. Required.")
      .choices(["process", "gvisor", "runc"])
      .makeOptionMandatory(),
    new Option("--create", "Create the worker if it is absent at start-up, rather than wait for it."),
    new Option(
      "--actors <count>",
      `How many actors the worker can host. By default ${SLOTS_PER_CPU} for each cpu.`,
    ).argParser(parseCount),
    quantityOption("cpu", "The cpu to offer instead of all the host's"),
    quantityOption("memory", "The memory to offer instead of all the host's"),
    new Option(
      "--data-dir <directory>",
      `Where running and paused actors keep their files. By default ${DATA_ROOT}/workers/NAME.`,
    ).argParser(directoryPath),
    new Option(
      "--min-free-disk <size>",
      "Take no new actors while less than this is free in the data directory. By default 1Gi, or 5% of a disk under 20Gi.",
    ).argParser(diskBytes),
    ...snapshotOptions(`${DATA_ROOT}/snapshots`),
    ...imageOptions(),
    new Option(
      "--seccomp-profile <file>",
      "For runc: the system calls that sandboxes may make, as an OCI or Docker profile, or 'default' for Berth's own.",
    ).argParser(nonEmpty),
    ...egressOptions(),
    new Option(
      "--relay-host <ip>",
      "For gvisor and runc: the address of this host at which actors' ports are offered. Whoever reaches it reaches the actors. By default 127.0.0.1.",
    ).argParser(ownAddress),
    new Option(
      "--access-listen <host:port>",
      "Where to listen for the gateways and commands that reach into sandboxes. It uses TLS unless it is loopback. By default a free port on 127.0.0.1.",
    ).argParser(listenAddress),
    new Option(
      "--access-advertise <host>",
      "The HOST or HOST:PORT that callers are given for --access-listen. It is needed if that is every address.",
    ).argParser(nonEmpty),
  ];
}

function ownAddress(text: string): string {
  if (isIP(text) && /[1-9a-f]/i.test(text)) return text;
  throw new InvalidArgumentError(
    "Give one IP address of this host, since callers are told to connect to it.",
  );
}
