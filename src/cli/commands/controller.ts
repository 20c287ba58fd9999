import { type Command, Option } from "commander";
import type { PodApi } from "../../kubernetes/pod-api.js";
import { dnsLabel, listenAddress } from "../flags.js";
import { logTo, stopSignal } from "../long-running.js";
import { serverOf, withSession } from "../session.js";
import { addSettings, durationOption } from "../settings.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";

/** Changes to pods arrive through the watch. This only bounds how long a change made to a worker goes unnoticed. */
const RESYNC_MS_DEFAULT = 60_000;

/** The flags that `berth controller` and `berth autoscale` share. */
export interface ClusterFlags {
  readonly namespace?: string;
  readonly cluster: string;
  readonly kubeconfig?: string;
}

interface Flags extends ClusterFlags {
  readonly resync: number;
  readonly healthListen?: string;
  readonly untilEmpty?: boolean;
}

export function addControllerCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command("controller")
    .summary("Keep a worker for each of Kubernetes' worker pods")
    .description(
      "Keep a worker for each pod that has the label ate.dev/worker-pool, named by the pod's uid.\n\n" +
        "It needs get, list and watch on pods, and Berth's role controller. It touches only workers that it created, and two copies may run at once.",
    )
    .option("--until-empty", "Exit once no worker pod and none of their workers is left.")
    .addHelpText(
      "after",
      examples(
        "berth controller --namespace berth --health-listen :7482",
        "berth controller --kubeconfig admin.kubeconfig --cluster east",
      ),
    );
  addSettings(command, [
    new Option("--namespace <name>", "The namespace whose pods to follow. By default all.").argParser(
      dnsLabel,
    ),
    ...clusterOptions(),
    durationOption("--resync", "How often to compare all pods with all workers.", RESYNC_MS_DEFAULT),
    new Option(
      "--health-listen <host:port>",
      "Where to serve /healthz and /readyz. By default they are not served.",
    ).argParser(listenAddress),
  ]);
  command.action(async ({ namespace, cluster, resync, healthListen, untilEmpty }: Flags) => {
    const pods = await openCluster(command, terminal);
    return withSession(command, terminal, async ({ client }) => {
      const [{ PodController }, { serveHealth }] = await Promise.all([
        import("../../kubernetes/controller.js"),
        import("../../kubernetes/health.js"),
      ]);
      const log = logTo(terminal);
      const scope = { cluster, namespace };
      const controller = new PodController({ client, pods, scope, log, signal: stopSignal() }, resync);
      const health = healthListen ? await serveHealth(healthListen, () => controller.whyUnready) : undefined;
      if (health) log.info(`serving health on ${health.address}`);
      await controller.run({ untilEmpty }).finally(() => health?.close());
      log.info("stopped");
    });
  });
}

export function clusterOptions(): Option[] {
  return [
    new Option(
      "--cluster <name>",
      "The name under which this cluster's workers are kept. Each cluster that shares a Berth server needs its own. Required with --kubeconfig.",
    )
      .argParser(dnsLabel)
      .default("default"),
    new Option(
      "--kubeconfig <file>",
      "The kubeconfig with which to reach Kubernetes. By default the pod's own service account is used.",
    ),
  ];
}

export async function openCluster(command: Command, terminal: Terminal): Promise<PodApi> {
  // Throws for a bad address, so that wrong usage is reported before Kubernetes' large library is loaded.
  serverOf(command, terminal);
  const { kubeconfig, namespace } = command.opts<ClusterFlags>();
  // Under the default name, a controller of another cluster would find none of the default cluster's pods, and delete their workers.
  if (kubeconfig !== undefined && command.getOptionValueSource("cluster") === "default")
    throw new UsageError(
      "--kubeconfig needs --cluster, the name under which that cluster's workers are kept",
    );
  if (kubeconfig === undefined && !terminal.streams.env.KUBERNETES_SERVICE_HOST)
    throw new Error(
      "this is not a pod (KUBERNETES_SERVICE_HOST is not set); name a cluster with --kubeconfig",
    );
  return new (await import("../../kubernetes/pod-api.js")).PodApi(kubeconfig, namespace);
}
