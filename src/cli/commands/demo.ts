import { once } from "node:events";
import { mkdtemp } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import type { BerthClient } from "../../client/client.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { workerClass } from "../../model/sandbox-class.js";
import { DEFAULT_CONFIG } from "../../server/config.js";
import type { RunningServer } from "../../server/server.js";
import { listenAddress } from "../flags.js";
import { capacityOf } from "../host-capacity.js";
import { stopSignal } from "../long-running.js";
import type { Terminal } from "../terminal.js";
import { thingsToTry } from "../things-to-try.js";

const WORKERS = ["w1", "w2", "w3"];
const SLOTS_EACH = 4;
const ACTOR = { atespace: DEFAULT_ATESPACE, name: "c1" };
const TEMPLATE = { atespace: DEFAULT_ATESPACE, name: "counter" };
const REGISTER_TIMEOUT_MS = 30_000;
const REGISTER_POLL_MS = 20;

interface Flags {
  readonly listen: string;
  readonly httpListen: string;
}

export function addDemoCommand(program: Command, terminal: Terminal): void {
  program
    .command("demo")
    .summary("Try Berth: a server, three agents and a running actor")
    .description(
      "Start a server and three agents on throw-away data, run the example counter, and say what to try next. Ctrl-C stops it all and removes the data.",
    )
    .option("--listen <host:port>", "Where to serve gRPC.", listenAddress, DEFAULT_CONFIG.listen)
    .option(
      "--http-listen <host:port>",
      "Where to serve the web page and the rest of HTTP.",
      listenAddress,
      DEFAULT_CONFIG.httpListen,
    )
    .action(async (flags: Flags) => {
      const signal = stopSignal();
      const [{ removeTree }, { createLog }, { startServer }] = await Promise.all([
        import("../../agent/host/files.js"),
        import("../../server/telemetry/log.js"),
        import("../../server/server.js"),
      ]);
      const directory = await mkdtemp(join(tmpdir(), "berth-demo-"));
      try {
        const server = await startServer(
          { ...flags, db: join(directory, "berth.db") },
          createLog("error", "text"),
        );
        await runFleet(server, directory, terminal, signal).finally(() => server.stop());
      } finally {
        await removeTree(directory);
      }
    });
}

async function runFleet(
  server: RunningServer,
  directory: string,
  terminal: Terminal,
  signal: AbortSignal,
): Promise<void> {
  const [{ runProcessAgent }, { createBerthClient }] = await Promise.all([
    import("../../agent/drivers/process/process-agent.js"),
    import("../../client/client.js"),
  ]);
  const over = new AbortController();
  const ending = AbortSignal.any([signal, over.signal]);
  const ended = once(ending, "abort");
  const client = createBerthClient({ server: server.grpcAddress });
  const agents = WORKERS.map((worker) =>
    runProcessAgent({
      client,
      worker,
      create: true,
      capacity: capacityOf({ actors: SLOTS_EACH }),
      dataDir: join(directory, worker),
      snapshotDir: join(directory, "snapshots"),
      signal: ending,
    }).catch((error: unknown) => terminal.fail(`the agent of ${worker} ended: ${(error as Error).message}`)),
  );
  try {
    await Promise.race([registered(client, ending), ...agents]);
    if (terminal.failed) return;
    terminal.print(welcome(server, directory, await startCounter(client, ending)));
    await ended;
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    over.abort();
    await Promise.all(agents);
    client.close();
  }
}

async function registered({ control }: BerthClient, signal: AbortSignal): Promise<void> {
  for (let waitedMs = 0; waitedMs < REGISTER_TIMEOUT_MS; waitedMs += REGISTER_POLL_MS) {
    const { workers } = await control.listWorkers({}, { signal });
    if (workers.filter(workerClass).length === WORKERS.length) return;
    await new Promise((resolve) => setTimeout(resolve, REGISTER_POLL_MS));
  }
  throw new Error("the demo's agents did not register");
}

interface Counter {
  readonly worker: string;
  readonly address: string;
}

/** As examples/counter.yaml, but with paths that hold wherever the package is installed. */
async function startCounter({ control }: BerthClient, signal: AbortSignal): Promise<Counter> {
  const root = dirname(createRequire(import.meta.url).resolve("berth/package.json"));
  const container = {
    name: "counter",
    command: [process.execPath, join(root, "examples", "counter.mjs")],
    wakeupProbe: { httpGet: { path: "/ready", port: 8080 } },
    volumeMounts: [{ name: "data", mountPath: "/data" }],
  };
  await control.createActorTemplate({
    actorTemplate: {
      metadata: TEMPLATE,
      sandboxConfig: { sandboxClass: "process" },
      containers: [container],
      volumes: [{ name: "data", durableDir: {} }],
    },
  });
  await control.createActor({ actor: { metadata: ACTOR, actorTemplate: TEMPLATE } });
  const placed = (await control.resumeActor({ actor: ACTOR }, { signal })).actor?.status?.workerAssignment;
  return { worker: placed?.worker?.name ?? "", address: placed?.address ?? "" };
}

function welcome(server: RunningServer, directory: string, { worker, address }: Counter): string[] {
  const steps = [
    [`export BERTH_SERVER=${server.grpcAddress}`, "point berth at this server"],
    [`curl http://${address}/`, "each request counts one more"],
    ["berth get workers", "see the fleet"],
    [`berth suspend actor ${ACTOR.name}`, "save the count, and free the slot"],
    [`berth drain worker ${worker}`, "keep actors off its worker"],
    [`berth resume actor ${ACTOR.name}`, "it goes on counting on another"],
    [`berth describe actor ${ACTOR.name}`, "see where it listens now"],
  ] as const;
  return [
    `Berth is serving on ${server.grpcAddress}, with workers ${WORKERS.join(", ")}.`,
    `Watch the fleet at http://${server.httpAddress}/`,
    `Actor ${ACTOR.name}, a counter, is running on ${worker}. Try these in another terminal:`,
    "",
    ...thingsToTry(steps),
    "",
    `Ctrl-C stops it all, and removes ${directory}.`,
  ];
}
