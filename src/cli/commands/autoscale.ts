import { type Command, Option } from "commander";
import { classOption, dnsLabel, nonEmpty, parseSlots } from "../flags.js";
import { logTo, stopSignal } from "../long-running.js";
import { withSession } from "../session.js";
import { addSettings, durationOption } from "../settings.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";
import { type ClusterFlags, clusterOptions, openCluster } from "./controller.js";

const IDLE_MS_DEFAULT = 600_000;
const INTERVAL_MS_DEFAULT = 10_000;

interface Flags extends ClusterFlags {
  readonly namespace: string;
  readonly deployment: string;
  readonly sandboxClass: string;
  readonly min: number;
  readonly max: number;
  readonly idleTime: number;
  readonly interval: number;
}

export function addAutoscaleCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command("autoscale")
    .summary("Grow and shrink a Kubernetes pool of workers")
    .description(
      "Add pods to a pool's Deployment while its class has unmet demand, and remove those of idle workers once it has retired them.\n\n" +
        "It needs list and patch on pods, get on the Deployment, patch on its scale, and Berth's role controller. Run one copy for each pool.",
    )
    .addHelpText(
      "after",
      examples(
        "berth autoscale --namespace berth --deployment berth-pool-default --sandbox-class gvisor --max 20",
      ),
    );
  addSettings(command, [
    new Option("--namespace <name>", "the Deployment's namespace (required)")
      .argParser(dnsLabel)
      .makeOptionMandatory(),
    new Option("--deployment <name>", "the Deployment of the pool's pods (required)")
      .argParser(nonEmpty)
      .makeOptionMandatory(),
    classOption("the class of its workers (required)").makeOptionMandatory(),
    new Option("--min <pods>", "the fewest pods").argParser(parseSlots).default(1),
    new Option("--max <pods>", "the most pods (required)").argParser(parseSlots).makeOptionMandatory(),
    durationOption("--idle-time", "how long a worker is idle before the pool shrinks", IDLE_MS_DEFAULT),
    durationOption("--interval", "how often to look at the pool", INTERVAL_MS_DEFAULT),
    ...clusterOptions(),
  ]);
  command.action(async (flags: Flags) => {
    if (flags.min > flags.max) throw new UsageError(`--min ${flags.min} is above --max ${flags.max}`);
    const api = await openCluster(command, terminal);
    return withSession(command, terminal, async ({ client }) => {
      const { Autoscaler } = await import("../../kubernetes/autoscaler.js");
      const log = logTo(terminal);
      const times = { idleMs: flags.idleTime, intervalMs: flags.interval };
      await new Autoscaler({ ...flags, ...times, client, api, log, signal: stopSignal() }).run();
      log.info("stopped");
    });
  });
}
