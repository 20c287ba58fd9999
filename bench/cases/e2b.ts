import { mkdtempSync, readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ConnectionOpts } from "e2b";
import { Control } from "../../gen/ateapi/service_pb.js";
import { GoldenSnapshotMode } from "../../gen/ateapi/template_pb.js";
import { WarmPoolService } from "../../gen/berth/v1/warm_pool_pb.js";
import { checkHost } from "../../src/agent/drivers/oci/host-check.js";
import { RUNTIMES } from "../../src/agent/drivers/oci/runtimes.js";
import { waitFor } from "../../src/agent/host/run-tool.js";
import { everyName } from "../../src/model/egress-edits.js";
import { buildBaseImage } from "../../test/e2b/image.js";
import { Site } from "../access/site.js";
import type { Case, Schedule } from "../case.js";
import { ATESPACE } from "../names.js";
import { verdict, withRange } from "../report.js";
import { BareBundle } from "../sandbox/bare.js";
import { startBerth } from "../servers.js";
import { median } from "../statistics.js";

const WARM_RATIO_MAX = 1 / 3;
const COMMAND = "echo ready";
/** Each is also the name of its template. */
const WAYS = ["cold", "golden", "warm"] as const;
type Way = (typeof WAYS)[number];
const POOL = { atespace: ATESPACE, name: "pool" };

export const e2b: Case = {
  name: "e2b",
  summary: "create to first command with E2B's SDK, beside a bare runsc run; needs root",
  onlyIfNamed: true,
  run,
};

interface Start {
  readonly elapsedMs: number;
  /** Tells one boot of the guest from another. */
  readonly boot: number;
}

async function run({ rounds }: Schedule): Promise<string[]> {
  await checkHost(RUNTIMES.gvisor);
  const images = mkdtempSync(join(tmpdir(), "images-"));
  buildBaseImage(images);
  const server = await startBerth();
  const site = await Site.start(server, RUNTIMES.gvisor, images);
  await prepare(site);
  const bare = await BareBundle.copy(RUNTIMES.gvisor, site.worker.bundle(), site.worker.spare);

  const starts: Record<Way, Start[]> = { cold: [], golden: [], warm: [] };
  const bareMs: number[] = [];
  // The first round is not timed.
  for (let round = 0; round <= rounds; round++) {
    for (const way of WAYS) starts[way].push(await start(site, way));
    bareMs.push(await bare.timeToOutput(["/bin/bash", "-l", "-c", COMMAND]));
  }
  const boots = (way: Way): number => new Set(starts[way].map(({ boot }) => boot)).size;
  if (boots("golden") !== 1 || boots("cold") !== rounds + 1)
    throw new Error("a sandbox did not start the way that its template says");
  await site.stop();
  await server.stop();

  const timesOf = (way: Way): number[] => starts[way].slice(1).map(({ elapsedMs }) => elapsedMs);
  const ratios = timesOf("warm").map((ms, round) => ms / (bareMs[round + 1] ?? NaN));
  return [
    `medians of ${rounds} rounds, in ms, with their ranges`,
    `${WAYS.map((way) => `${way} ${withRange(timesOf(way), 0)}`).join(", ")}, bare runsc ${withRange(bareMs.slice(1), 0)}`,
    `warm over bare: ${withRange(ratios, 2)}, target under a third: ${verdict(median(ratios) < WARM_RATIO_MAX)}`,
  ];
}

async function start(site: Site, way: Way): Promise<Start> {
  // The SDK is large, and no other case needs it.
  const { Sandbox } = await import("e2b");
  const url = `http://${site.gateway.address}`;
  const options: ConnectionOpts = {
    apiUrl: url,
    sandboxUrl: url,
    domain: "localhost",
    apiKey: "e2b_0",
    debug: false,
  };
  const startMs = performance.now();
  const sandbox = await Sandbox.create(way, options);
  const { stdout } = await sandbox.commands.run(COMMAND);
  const elapsedMs = performance.now() - startMs;
  if (stdout !== "ready\n") throw new Error(`the command wrote ${stdout}`);
  if (sandbox.sandboxId.startsWith(POOL.name) !== (way === "warm"))
    throw new Error(`a ${way} start gave ${sandbox.sandboxId}`);
  // The guest writes this file as it boots.
  const boot = (await sandbox.files.getInfo("/usr/local/bin/sudo")).modifiedTime?.getTime() ?? NaN;
  await sandbox.kill();
  await untilQuiet(site);
  return { elapsedMs, boot };
}

/** Makes templates like the `base` of `berth dev`, and waits for the golden snapshot and the pool. */
async function prepare(site: Site): Promise<void> {
  const { connection } = site.server;
  const ref = (name: Way): typeof POOL => ({ atespace: ATESPACE, name });
  for (const way of WAYS) {
    const mode = way === "golden" ? GoldenSnapshotMode.ENABLED : GoldenSnapshotMode.DISABLED;
    await connection.call(Control.method.createActorTemplate, {
      actorTemplate: {
        metadata: ref(way),
        interactive: true,
        sudo: true,
        egressRules: everyName(),
        sandboxConfig: { sandboxClass: "gvisor" },
        snapshotConfig: { goldenSnapshotConfig: { mode } },
        containers: [{ name: "main", image: "oci:python" }],
      },
    });
  }
  await waitFor("the golden snapshot", async () => {
    const { status } = await connection.call(Control.method.getActorTemplate, {
      actorTemplate: ref("golden"),
    });
    return status?.goldenSnapshotStatus?.goldenTag;
  });
  await connection.call(WarmPoolService.method.createWarmPool, {
    warmPool: { metadata: POOL, actorTemplate: ref("warm"), size: 1 },
  });
  await untilQuiet(site);
}

async function untilQuiet({ server, worker }: Site): Promise<void> {
  await waitFor("the pool's member to be the only sandbox", async () => {
    const { warmPool } = await server.connection.call(WarmPoolService.method.getWarmPool, { warmPool: POOL });
    return warmPool?.status?.ready === 1 && readdirSync(worker.sandboxes).length === 1;
  });
}
