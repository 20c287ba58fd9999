import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Control } from "../../gen/ateapi/service_pb.js";
import { checkHost } from "../../src/agent/drivers/oci/host-check.js";
import { type OciRuntime, RUNTIMES } from "../../src/agent/drivers/oci/runtimes.js";
import { AGENT_TOOLS_MOUNT } from "../../src/agent/drivers/oci/sandbox-tools.js";
import { runTool } from "../../src/agent/host/run-tool.js";
import { POLICY_NAME } from "../../src/model/egress.js";
import { runCommand } from "../access/guest.js";
import { Site } from "../access/site.js";
import type { Case, Schedule } from "../case.js";
import { type Origin, startOrigin } from "../egress/origin.js";
import { socatRelay } from "../egress/socat-relay.js";
import { ATESPACE } from "../names.js";
import { table, verdict, withRange } from "../report.js";
import { buildCounterImage } from "../sandbox/image.js";
import { startBerth } from "../servers.js";
import { median } from "../statistics.js";

const RELAY_RATIO_MIN = 3;
const RELAY = "gvisor, socat relay";
const KINDS = ["tcp", "http"];
const CLIENT = ["-e", readFileSync(new URL("../egress/client.pl", import.meta.url), "utf8")];
const PERL = [
  `${AGENT_TOOLS_MOUNT}/loader`,
  "--library-path",
  AGENT_TOOLS_MOUNT,
  `${AGENT_TOOLS_MOUNT}/perl`,
];

/** One way to the origin. `run` is given the client's count and size. */
interface Way {
  readonly label: string;
  readonly run: (load: string[]) => Promise<unknown>;
}

export const egress: Case = {
  name: "egress",
  summary: "downloads and connections out of a sandbox, beside a socat relay; needs root",
  onlyIfNamed: true,
  run,
};

async function run(schedule: Schedule): Promise<string[]> {
  const runtimes = Object.values<OciRuntime>(RUNTIMES);
  for (const runtime of runtimes) await checkHost(runtime);
  const images = buildCounterImage();
  const socketPath = join(mkdtempSync(join(tmpdir(), "origin-")), "socket");
  const [origin, relay, server] = [
    await startOrigin(socketPath),
    await socatRelay(socketPath),
    await startBerth(),
  ];
  const ways: Way[] = [
    { label: "host", run: (load) => runTool("perl", [...CLIENT, "127.0.0.1", String(origin.port), ...load]) },
    { label: RELAY, run: (load) => relay([...CLIENT, "127.0.0.1", "80", ...load]) },
  ];
  const routes = KINDS.map((kind) => `--egress-route=${kind}.test:80=127.0.0.1:${origin.port}`);
  const sites = [];
  for (const runtime of runtimes) {
    const site = await Site.start(server, runtime, images, routes);
    sites.push(site);
    ways.push(...(await waysOutOf(site)));
  }
  const lines = await measure(origin, ways, schedule);
  for (const site of sites) await site.stop();
  await server.stop();
  origin.close();
  return lines;
}

async function waysOutOf(site: Site): Promise<Way[]> {
  const name = site.runtime.sandboxClass;
  await site.createActor(name);
  await site.server.connection.call(Control.method.createActorEgressPolicy, {
    actor: { atespace: ATESPACE, name },
    egressPolicy: {
      metadata: { atespace: ATESPACE, name: POLICY_NAME },
      rules: KINDS.map((kind) => ({ [kind]: { hostnames: [`${kind}.test`], ports: { numbers: [80] } } })),
    },
  });
  await site.resume(name);
  return KINDS.map((kind) => ({
    label: `${name}, ${kind} rule`,
    run: (load) => runCommand(site, name, [...PERL, ...CLIENT, `${kind}.test`, "80", ...load]),
  }));
}

async function measure(origin: Origin, ways: Way[], { rounds, tiny }: Schedule): Promise<string[]> {
  const [bytes, connections] = tiny ? [8e6, 20] : [128e6, 300];
  const results = ways.map((way) => ({ ...way, rates: [] as number[], connectionMs: [] as number[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { run: client, rates, connectionMs } of results) {
      rates.push(bytes / 1000 / (await origin.time(() => client(["1", String(bytes)]))));
      // The client's closing mark is timed as well, and counts as the last connection.
      connectionMs.push((await origin.time(() => client([String(connections - 1), "1"]))) / connections);
    }
  }
  const relayRates = results.find(({ label }) => label === RELAY)?.rates ?? [];
  return [
    ...(tiny ? ["a tiny run: its figures mean nothing"] : []),
    ...table([
      ["", "download, MB/s", "connection and request, ms"],
      ...results.map(({ label, rates, connectionMs }) => [
        label,
        withRange(rates, 0),
        withRange(connectionMs, 2),
      ]),
    ]),
    ...results
      .filter(({ label }) => label.startsWith("gvisor") && label !== RELAY)
      .map(({ label, rates }) => {
        const ratios = rates.map((rate, round) => rate / (relayRates[round] ?? NaN));
        const met = verdict(median(ratios) >= RELAY_RATIO_MIN);
        return `${label} over the relay: ${withRange(ratios, 1)}, target at least ${RELAY_RATIO_MIN}: ${met}`;
      }),
  ];
}
