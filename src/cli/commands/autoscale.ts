import { type Command, Option } from "commander";
import { classOption, dnsLabel, nonEmpty, parseCount } from "../flags.js";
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
    new Option("--namespace <name>", "The Deployment's namespace. Required.")
      .argParser(dnsLabel)
      .makeOptionMandatory(),
    new Option("--deployment <name>", "The Deployment of the pool's pods. Required.")
      .argParser(nonEmpty)
      .makeOptionMandatory(),
    classOption("The sandbox class of the pool's workers. Required.").makeOptionMandatory(),
    new Option("--min <pods>", "The fewest pods to keep.").argParser(parseCount).default(1),
    new Option("--max <pods>", "The most pods to have. Required.")
      .argParser(parseCount)
      .makeOptionMandatory(),
    durationOption("--idle-time", "How long a worker must be idle before the pool shrinks.", IDLE_MS_DEFAULT),
    durationOption("--interval", "How often to look at the pool.", INTERVAL_MS_DEFAULT),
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
