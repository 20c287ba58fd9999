import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { checkHost } from "../../agent/drivers/oci/host-check.js";
import { runOciAgent } from "../../agent/drivers/oci/oci-agent.js";
import { RUNTIMES } from "../../agent/drivers/oci/runtimes.js";
import { failAs } from "../../agent/fail-as.js";
import { PRIVATE_DIRECTORY } from "../../agent/host/files.js";
import { type BerthClient, createBerthClient } from "../../client/client.js";
import { unlessNotFound } from "../../client/errors.js";
import { startGateway } from "../../gateway/gateway.js";
import { hostNameOf } from "../../model/gateway-names.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { metadataOf, pathOf } from "../../model/refs.js";
import { workerClass } from "../../model/sandbox-class.js";
import { messageOf } from "../../model/text.js";
import { createFile, SECRET_MODE } from "../../pki/files.js";
import { type RunningServer, startServer } from "../../server/server.js";
import { createLog } from "../../server/telemetry/log.js";
import { egressSettings } from "../egress-options.js";
import { capacityOf } from "../host-capacity.js";
import { actors } from "../kinds/actors.js";
import { logTo, stopSignal } from "../long-running.js";
import { countText } from "../output/cells.js";
import type { Terminal } from "../terminal.js";
import { thingsToTry } from "../things-to-try.js";
import { ensureBaseTemplate } from "./dev-base.js";
import type { DevFlags } from "./dev-flags.js";

const WORKER = { name: "dev" };
/** With no policy any key does, but the SDK wants one of this form. */
const ANY_E2B_KEY = "e2b_0000";
const ATTACH_POLL_MS = 20;
/** The server's own limit on a save that keeps making progress. */
const SUSPEND_TIMEOUT_MS = 60 * 60_000;
/** A wake from the cache has nothing to decompress. */
const SNAPSHOT_CACHE_BYTES = 4 * 2 ** 30;

/** `berth dev`, until the process is asked to end. */
export async function runDev(flags: DevFlags, terminal: Terminal): Promise<void> {
  const { listen, httpListen, gatewayListen, dataDir } = flags;
  const stop = stopSignal();
  await checkHost(RUNTIMES.gvisor, flags.imageDir);
  await mkdir(dataDir, { recursive: true, mode: PRIVATE_DIRECTORY }).catch(
    failAs(`cannot use ${dataDir} as the data directory`),
  );
  const secretKey = await lastingSecret(join(dataDir, "secret.key"));
  const e2bToken = (await readFile(await lastingSecret(join(dataDir, "e2b.token")), "utf8")).trim();
  const log = createLog("error", "text");
  const server = await startServer(
    { listen, httpListen, db: join(dataDir, "berth.db"), requireAgents: true, fairShare: true, secretKey },
    log,
  );
  const client = createBerthClient({ server: server.grpcAddress });
  try {
    await ensureBaseTemplate(client, flags.baseImage);
    const gateway = await startGateway({
      client,
      listen: gatewayListen,
      hasPolicy: false,
      e2bToken,
      log: logTo(terminal),
    });
    const greeting = welcome(server, gateway.address, dataDir);
    await runWorker(client, flags, terminal, { stop, greeting }).finally(() => gateway.stop());
  } finally {
    client.close();
    await server.stop();
  }
}

/** Fills the file with a random secret, unless it exists. Gives its path. */
async function lastingSecret(file: string): Promise<string> {
  if (!existsSync(file)) await createFile(file, `${randomBytes(32).toString("base64")}\n`, SECRET_MODE);
  return file;
}

async function runWorker(
  client: BerthClient,
  { dataDir, imageDir, insecureRegistry, ...flags }: DevFlags,
  terminal: Terminal,
  { stop, greeting }: { stop: AbortSignal; greeting: string[] },
): Promise<void> {
  const before = await findWorker(client);
  if (before) await client.capacity.uncordonWorker({ worker: WORKER });
  // The agent outlasts `stop`, since it has the actors to save.
  const over = new AbortController();
  const agent = runOciAgent({
    client,
    worker: WORKER.name,
    create: true,
    capacity: capacityOf({}),
    sandboxClass: "gvisor",
    dataDir: join(dataDir, "worker"),
    snapshotDir: join(dataDir, "snapshots"),
    snapshotCacheBytes: SNAPSHOT_CACHE_BYTES,
    imageDir,
    insecureRegistries: insecureRegistry,
    ...egressSettings(flags),
    log: { ...logTo(terminal), info: () => undefined },
    signal: over.signal,
  });
  const serve = async (): Promise<void> => {
    if (!(await attached(client, before, AbortSignal.any([stop, over.signal])))) return;
    terminal.print(greeting);
    if (!stop.aborted) await once(stop, "abort");
    await suspendAll(client, terminal);
  };
  try {
    await Promise.race([agent, serve()]);
  } finally {
    over.abort();
    await agent;
  }
}

function findWorker({ control }: BerthClient): Promise<Worker | undefined> {
  return unlessNotFound(control.getWorker({ worker: WORKER }));
}

/** Waits until this process's agent can take actors. Gives false if `signal` aborts first. */
async function attached(
  client: BerthClient,
  before: Worker | undefined,
  signal: AbortSignal,
): Promise<boolean> {
  while (!signal.aborted) {
    const worker = await findWorker(client);
    if (worker && workerClass(worker) && worker.status?.agent?.processId !== before?.status?.agent?.processId)
      return true;
    await sleep(ATTACH_POLL_MS);
  }
  return false;
}

/** A sandbox would outlive this process, but not a reboot. A snapshot outlives both. */
async function suspendAll(client: BerthClient, terminal: Terminal): Promise<void> {
  // Without the cordon, an open browser tab would wake its actor again.
  await client.capacity.cordonWorker({ worker: WORKER });
  const refs = [];
  for await (const page of actors.list(client, ""))
    for (const actor of page) {
      const { state, workerAssignment, warmPool, claimId } = actor.status ?? {};
      const isPoolMember = warmPool && !claimId;
      if (state === ActorState.RUNNING && workerAssignment?.worker?.name === WORKER.name && !isPoolMember)
        refs.push(metadataOf(actor));
    }
  if (refs.length > 0) terminal.note(`Suspending ${countText(refs.length, "actor")}.`);
  await Promise.all(
    refs.map(({ atespace, name }) =>
      client.control
        .suspendActor({ actor: { atespace, name } }, { timeoutMs: SUSPEND_TIMEOUT_MS })
        .catch((error: unknown) =>
          terminal.fail(`actor ${pathOf({ atespace, name })} was not suspended: ${messageOf(error)}`),
        ),
    ),
  );
}

function welcome(
  { grpcAddress, httpAddress }: RunningServer,
  gatewayAddress: string,
  dataDir: string,
): string[] {
  const host = hostNameOf({ actor: { atespace: DEFAULT_ATESPACE, name: "a" }, port: 8000 });
  const gatewayPort = gatewayAddress.slice(gatewayAddress.lastIndexOf(":"));
  return [
    `Berth is serving on ${grpcAddress}, with its gateway on ${gatewayAddress} and its data in ${dataDir}.`,
    `Watch the sandboxes at http://${httpAddress}/`,
    "Try these in another terminal:",
    "",
    ...thingsToTry([
      [`export BERTH_SERVER=${grpcAddress}`, "point berth at this server"],
      ["berth run python:3.12 -- python -c 'print(1)'", "one command in a new sandbox"],
      [
        "berth create template py --sandbox-class gvisor --image python:3.12 --interactive",
        "for sandboxes that last",
      ],
      ["berth create actor a --template py --idle-suspend 5m", "it sleeps when it is not used"],
      ["berth allow actor a pypi.org files.pythonhosted.org", "let it use pip"],
      ["berth exec a -it -- bash", "a terminal in it"],
      ["berth exec a -- sh -c 'python -m http.server >/dev/null 2>&1 &'", "a server in it"],
      [`curl http://${host}${gatewayPort}/`, "a request wakes it"],
    ]),
    "",
    "To run a program that uses E2B's SDK here:",
    "",
    `  export E2B_API_URL=http://${gatewayAddress}`,
    `  export E2B_SANDBOX_URL=http://${gatewayAddress}`,
    `  export E2B_API_KEY=${ANY_E2B_KEY}`,
    "",
    "Ctrl-C suspends the actors, and the next 'berth dev' has them again.",
  ];
}
