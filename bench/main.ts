import { availableParallelism, constants, cpus } from "node:os";
import { Argument, Command, InvalidArgumentError } from "commander";
import type { Case, Schedule } from "./case.js";
import { access } from "./cases/access.js";
import { claim } from "./cases/claim.js";
import { cycle } from "./cases/cycle.js";
import { distance } from "./cases/distance.js";
import { egress } from "./cases/egress.js";
import { e2b } from "./cases/e2b.js";
import { fair } from "./cases/fair.js";
import { fleet, fleetTls } from "./cases/fleet.js";
import { golden } from "./cases/golden.js";
import { growth } from "./cases/growth.js";
import { kube } from "./cases/kube.js";
import { page } from "./cases/page.js";
import { place } from "./cases/place.js";
import { postgres, replicas } from "./cases/postgres.js";
import { quotas } from "./cases/quotas.js";
import { ready } from "./cases/ready.js";
import { register } from "./cases/register.js";
import { s3 } from "./cases/s3.js";
import { sandbox } from "./cases/sandbox.js";
import { scale } from "./cases/scale.js";
import { scrape } from "./cases/scrape.js";
import { secure } from "./cases/secure.js";
import { snapshot } from "./cases/snapshot.js";
import { soak } from "./cases/soak.js";
import { stored } from "./cases/stored.js";
import { waiters } from "./cases/waiters.js";
import { enterScratch } from "./scratch.js";
import { berthNodeFlags } from "./servers.js";

const CASES: readonly Case[] = [
  place,
  scale,
  register,
  cycle,
  postgres,
  distance,
  replicas,
  secure,
  claim,
  waiters,
  quotas,
  fair,
  ready,
  fleet,
  fleetTls,
  scrape,
  page,
  sandbox,
  access,
  egress,
  snapshot,
  s3,
  golden,
  e2b,
  growth,
  kube,
  stored,
  soak,
];

interface Options extends Schedule {
  readonly nodeFlag?: string[];
}

function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number above zero.");
  return Number(text);
}

async function run(names: string[], options: Options): Promise<void> {
  if (process.platform !== "linux") throw new Error("it needs Linux, to read CPU and memory use from /proc");
  enterScratch();
  berthNodeFlags.push(...(options.nodeFlag ?? []));
  console.log(
    `Node ${process.versions.node} on ${availableParallelism()} cores of ${cpus()[0]?.model ?? "?"}`,
  );
  const chosen = CASES.filter(({ name, onlyIfNamed }) =>
    names.length > 0 ? names.includes(name) : !onlyIfNamed,
  );
  for (const benchmark of chosen) {
    console.log(`\n${benchmark.name}: ${benchmark.summary}`);
    for (const line of await benchmark.run(options)) console.log(line && `  ${line}`);
  }
}

// Dying of a signal would skip the exit handlers, which end the servers and remove their files.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

try {
  await new Command("npm run bench --")
    .description("Measures Berth, checking every answer and the ledger.")
    .addArgument(
      new Argument("[case...]", "the cases to run; by default, all but those marked *").choices(
        CASES.map(({ name }) => name),
      ),
    )
    .option("--rounds <n>", "timed turns, for each side of a case", wholeNumber, 5)
    .option("--seconds <n>", "length of one turn", wholeNumber, 2)
    .option("--minutes <n>", "length of the soak", wholeNumber, 30)
    .option(
      "--tiny",
      "shrink the access, egress, fair, fleet, quotas and s3 cases, only to check that they work",
    )
    .option(
      "--node-flag <flag>",
      "a flag for the Node that runs Berth, such as --cpu-prof; may be repeated",
      (flag: string, earlier: string[] | undefined) => [...(earlier ?? []), flag],
    )
    .addHelpText(
      "after",
      `\nCases:\n${CASES.map(({ name, summary, onlyIfNamed }) => `  ${(onlyIfNamed ? `${name}*` : name).padEnd(12)}${summary}`).join("\n")}`,
    )
    .action(run)
    .parseAsync();
} catch (error) {
  console.error(`The benchmark failed: ${error instanceof Error ? error.message : String(error)}`);
  process.exit(1);
}
