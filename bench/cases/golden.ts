import { mkdtempSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Control } from "../../gen/ateapi/service_pb.js";
import { GoldenSnapshotMode } from "../../gen/ateapi/template_pb.js";
import { checkHost } from "../../src/agent/drivers/oci/host-check.js";
import { RUNTIMES } from "../../src/agent/drivers/oci/runtimes.js";
import { waitFor } from "../../src/agent/host/run-tool.js";
import { IMAGE_PROBE } from "../../test/sandboxes/image.js";
import { buildRealImage, PYTHON } from "../../test/sandboxes/real-image.js";
import type { Case, Schedule } from "../case.js";
import type { Connection } from "../connection.js";
import { auditLedger } from "../ledger.js";
import { ATESPACE } from "../names.js";
import { verdict, withRange } from "../report.js";
import { type RealWorker, startWorker } from "../sandbox/worker.js";
import { startBerth } from "../servers.js";
import { median } from "../statistics.js";

const SPEED_UP_MIN = 3;

/** Two modules are left out because importing them has side effects. The count starts at a random number, which tells boots apart. */
const WORKLOAD = `
import contextlib, importlib, sys, warnings
warnings.simplefilter("ignore")
for name in sorted(sys.stdlib_module_names - {"antigravity", "this"}):
    with contextlib.suppress(ImportError): importlib.import_module(name)
exec(open("/srv/server.py").read().replace("count = 0", "import random; count = random.getrandbits(40)"))`;

export const golden: Case = {
  name: "golden",
  summary: "a Python server's start from a golden snapshot, beside its cold start; needs root",
  onlyIfNamed: true,
  run,
};

interface Start {
  readonly elapsedMs: number;
  readonly count: string;
}

async function run({ rounds }: Schedule): Promise<string[]> {
  await checkHost(RUNTIMES.gvisor);
  const images = mkdtempSync(join(tmpdir(), "images-"));
  buildRealImage(images, "python");
  const server = await startBerth();
  const { connection } = server;
  const worker = await startWorker(server.address, "gvisor", images);
  await createTemplate(connection, "cold", GoldenSnapshotMode.DISABLED);
  await createTemplate(connection, "golden", GoldenSnapshotMode.ENABLED);
  await waitFor("the golden snapshot", async () => {
    const actorTemplate = { atespace: ATESPACE, name: "golden" };
    return (await connection.call(Control.method.getActorTemplate, { actorTemplate })).status
      ?.goldenSnapshotStatus?.goldenTag;
  });

  const cold: Start[] = [];
  const warm: Start[] = [];
  // The first pair is not timed.
  for (let round = 0; round <= rounds; round++) {
    cold.push(await start(connection, worker, "cold"));
    warm.push(await start(connection, worker, "golden"));
  }
  const boots = (starts: Start[]): number => new Set(starts.map(({ count }) => count)).size;
  if (boots(warm) !== 1 || boots(cold) !== cold.length)
    throw new Error("an actor did not start the way that its template says");
  await worker.stop();
  const sound = await auditLedger(connection, { workers: 1, actors: 0, assignments: 0 });
  await server.stop();

  const timesOf = (starts: Start[]): number[] => starts.slice(1).map(({ elapsedMs }) => elapsedMs);
  const [coldMs, warmMs] = [timesOf(cold), timesOf(warm)];
  const ratios = coldMs.map((ms, pair) => ms / (warmMs[pair] ?? NaN));
  return [
    `medians of ${rounds} pairs, in ms, with their ranges`,
    `cold ${withRange(coldMs, 0)}, golden ${withRange(warmMs, 0)}`,
    `cold over golden: ${withRange(ratios, 2)}, target at least ${SPEED_UP_MIN}: ${verdict(median(ratios) >= SPEED_UP_MIN)}`,
    `ledger sound: ${sound}`,
  ];
}

/** Times a new actor's first resume, and then deletes it. */
async function start(connection: Connection, worker: RealWorker, template: string): Promise<Start> {
  const actor = { atespace: ATESPACE, name: template };
  await waitFor("the last sandbox to be removed", () => readdirSync(worker.sandboxes).length === 0);
  await connection.call(Control.method.createActor, { actor: { metadata: actor, actorTemplate: actor } });
  const startMs = performance.now();
  const { actor: running } = await connection.call(Control.method.resumeActor, { actor });
  const elapsedMs = performance.now() - startMs;
  const answer = await fetch(`http://${running?.status?.workerAssignment?.address ?? ""}/cgi-bin/count`);
  const count = await answer.text();
  await connection.call(Control.method.deleteActor, { actor, anyState: true });
  return { elapsedMs, count };
}

async function createTemplate(connection: Connection, name: string, mode: GoldenSnapshotMode): Promise<void> {
  await connection.call(Control.method.createActorTemplate, {
    actorTemplate: {
      metadata: { atespace: ATESPACE, name },
      sandboxConfig: { sandboxClass: "gvisor" },
      snapshotConfig: { goldenSnapshotConfig: { mode } },
      containers: [
        { name: "main", image: "oci:python", command: [PYTHON, "-c", WORKLOAD], wakeupProbe: IMAGE_PROBE },
      ],
    },
  });
}
