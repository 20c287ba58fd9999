import { ActorState } from "../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import { Control } from "../../gen/ateapi/service_pb.js";
import { checkHost } from "../../src/agent/drivers/oci/host-check.js";
import { type OciRuntime, RUNTIMES } from "../../src/agent/drivers/oci/runtimes.js";
import { IMAGE_PROBE } from "../../test/sandboxes/image.js";
import type { Case, Schedule } from "../case.js";
import type { Connection } from "../connection.js";
import { auditLedger } from "../ledger.js";
import { suspendActor } from "../lifecycle.js";
import { actorFrame, actorName, ATESPACE } from "../names.js";
import { under, withRange } from "../report.js";
import { BareBundle } from "../sandbox/bare.js";
import { expectCount } from "../sandbox/counter.js";
import { buildCounterImage, COUNTER_IMAGE } from "../sandbox/image.js";
import { type RealWorker, startWorker } from "../sandbox/worker.js";
import { startBerth } from "../servers.js";
import { median } from "../statistics.js";

const ADDED_MS_MAX = 50;
/** A pair under gVisor takes about a second, with its suspend and its checks. */
const PAIRS_PER_ROUND = 2;

interface Way {
  readonly runtime: OciRuntime;
  /** Whether memory is restored. Otherwise the workload starts afresh. */
  readonly restore: boolean;
}

const WAYS: readonly Way[] = [
  { runtime: RUNTIMES.runc, restore: false },
  { runtime: RUNTIMES.gvisor, restore: false },
  { runtime: RUNTIMES.gvisor, restore: true },
];

export const sandbox: Case = {
  name: "sandbox",
  summary: "resume to ready under runc and gVisor, beside the bare runtime; needs root",
  onlyIfNamed: true,
  run,
};

async function run({ rounds }: Schedule): Promise<string[]> {
  const runtimes = Object.values<OciRuntime>(RUNTIMES);
  for (const runtime of runtimes) await checkHost(runtime);
  const images = buildCounterImage();
  const server = await startBerth();
  const pairs = rounds * PAIRS_PER_ROUND;
  const lines = [`medians of ${pairs} pairs, in ms, with their ranges`];
  for (const runtime of runtimes) {
    const worker = await startWorker(server.address, runtime.sandboxClass, images);
    for (const [index, way] of WAYS.entries()) {
      if (way.runtime === runtime)
        lines.push(...(await measure(server.connection, worker, way, index, pairs)));
    }
    await worker.stop();
  }
  const expected = { workers: runtimes.length, actors: WAYS.length, assignments: 0 };
  lines.push(`ledger sound: ${await auditLedger(server.connection, expected)}`);
  await server.stop();
  return lines;
}

async function measure(
  connection: Connection,
  worker: RealWorker,
  way: Way,
  index: number,
  pairs: number,
): Promise<string[]> {
  const { runtime, restore } = way;
  let runs = 0;

  async function resume(): Promise<number> {
    const startMs = performance.now();
    const { actor } = await connection.send(Control.method.resumeActor, actorFrame(index));
    const elapsedMs = performance.now() - startMs;
    const assignment = actor?.status?.workerAssignment;
    if (actor?.status?.state !== ActorState.RUNNING || assignment?.worker?.name !== runtime.sandboxClass)
      throw new Error(`${actorName(index)} should be RUNNING under ${runtime.program}, and is not`);
    const { hostname, port } = new URL(`http://${assignment.address}`);
    await expectCount({ host: hostname, port }, restore ? ++runs : 1);
    return elapsedMs;
  }

  /** Waits for the agent's clean-up too, which would otherwise slow the bare runtime's turn. */
  async function suspend(): Promise<void> {
    await suspendActor(connection, index);
    await worker.untilEmpty();
  }

  // Untimed: the first run pulls the image, gives the bundle to copy and leaves a snapshot.
  await createActor(connection, way, index);
  await resume();
  const bare = await BareBundle.copy(runtime, worker.bundle(), worker.spare);
  await suspend();
  await (restore ? bare.checkpoint() : bare.timeToReady(false));

  const berthMs: number[] = [];
  const bareMs: number[] = [];
  for (let pair = 0; pair < pairs; pair++) {
    berthMs.push(await resume());
    await suspend();
    bareMs.push(await bare.timeToReady(restore));
  }
  const addedMs = berthMs.map((ms, pair) => ms - (bareMs[pair] ?? NaN));
  const label = `${runtime.sandboxClass} ${restore ? "restore" : "start"}`;
  return [
    `${label}: Berth ${withRange(berthMs, 0)}, bare ${runtime.program} ${withRange(bareMs, 0)}`,
    under(`${label}: Berth adds`, median(addedMs), ADDED_MS_MAX, "ms"),
  ];
}

async function createActor(connection: Connection, { runtime, restore }: Way, index: number): Promise<void> {
  const metadata = { atespace: ATESPACE, name: actorName(index) };
  const volumeMounts = [{ name: "data", mountPath: "/data" }];
  await connection.call(Control.method.createActorTemplate, {
    actorTemplate: {
      metadata,
      sandboxConfig: { sandboxClass: runtime.sandboxClass },
      snapshotConfig: { preferredFidelity: restore ? SnapshotFidelity.MEMORY : SnapshotFidelity.VOLUMES },
      containers: [{ name: "main", image: COUNTER_IMAGE, wakeupProbe: IMAGE_PROBE, volumeMounts }],
      volumes: [{ name: "data", durableDir: {} }],
    },
  });
  await connection.call(Control.method.createActor, { actor: { metadata, actorTemplate: metadata } });
}
