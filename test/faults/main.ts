import { mkdtempSync, writeFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { InvalidArgumentError, Option, program } from "commander";
import { type Access, setUpAccess } from "./access.js";
import { diskStage } from "./disk-stage.js";
import { report } from "./figures.js";
import { emptyHistory } from "./history.js";
import { judge } from "./judge.js";
import { DISTANT_ROUND_TRIP_MS, distantStage, nearStage } from "./replicas-stage.js";
import { playRound } from "./round.js";
import { Scratch } from "./scratch.js";

/** One mistake can break a rule thousands of times. */
const FINDINGS_PER_RULE_MAX = 8;
/** The distant round's faults are slow, so with `--faults` it gets one for this many of the near round's. */
const FAULTS_PER_DISTANT_FAULT = 20;

const {
  seed,
  faults,
  stage: chosen,
} = program
  .name("npm run test:faults --")
  .description("Work against real servers while they suffer faults, and judge the history.")
  .option("--seed <text>", "fixes the faults and the calls, though not their timing", "1")
  .option("--faults <count>", "how many the near replicas suffer (default: one of each kind)", wholeNumber)
  .addOption(new Option("--stage <name>", "plays one round alone").choices(["near", "distant", "disk"]))
  .parse()
  .opts<{ seed: string; faults?: number; stage?: string }>();

const ROUNDS = {
  near: { title: "Three replicas on PostgreSQL", build: nearStage, count: faults },
  distant: {
    title: `Two replicas, ${DISTANT_ROUND_TRIP_MS} ms from PostgreSQL`,
    build: distantStage,
    count: faults && Math.ceil(faults / FAULTS_PER_DISTANT_FAULT),
  },
  disk: { title: "A full disk under SQLite", build: diskStage, count: undefined },
};

const evidenceRoot = tmpdir();
const scratch = new Scratch();
process.env.TMPDIR = scratch.directory;
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const)
  process.once(signal, () => process.exit(128 + constants.signals[signal]));

let code = 1;
try {
  const access = await setUpAccess(scratch.directory);
  const sound = [];
  for (const [name, round] of Object.entries(ROUNDS))
    if (chosen === undefined || name === chosen) sound.push(await run(round, access));
  if (sound.every(Boolean)) code = 0;
} catch (error) {
  console.error(error);
}
await scratch.remove();
process.exit(code);

async function run({ title, build, count }: typeof ROUNDS.near, access: Access) {
  const history = emptyHistory();
  const startMs = performance.now();
  const stage = await build({ scratch, access, incidents: history.incidents }).catch((error) => {
    throw new Error([`${title}: ${error}`, ...history.incidents].join("\n"));
  });
  await playRound(stage, access, history, seed, count ?? Object.keys(stage.faults).length);
  await stage.close();

  const seconds = Math.round((performance.now() - startMs) / 1000);
  console.log(`\n## ${title}: seed ${seed}, ${seconds} s\n\n${report(history)}\n`);
  const findings = judge(history);
  if (findings.length === 0) {
    console.log("Every rule held.\n");
    return true;
  }
  for (const rule of new Set(findings.map(({ rule }) => rule))) {
    for (const { message } of findings.filter((each) => each.rule === rule).slice(0, FINDINGS_PER_RULE_MAX))
      console.log(`BROKEN (${rule}): ${message}`);
  }
  const evidence = mkdtempSync(join(evidenceRoot, "berth-history-"));
  writeFileSync(
    join(evidence, "history.json"),
    JSON.stringify({ timeOrigin: performance.timeOrigin, ...history }),
  );
  for (const [index, { log }] of stage.replicas.entries())
    writeFileSync(join(evidence, `replica-${index}.log`), log.join("\n"));
  console.log(`${findings.length} finding(s). The history and the servers' logs are in ${evidence}\n`);
  return false;
}

function wholeNumber(text: string) {
  if (!/^\d{1,4}$/.test(text)) throw new InvalidArgumentError("Use a whole number below 10000.");
  return Number(text);
}
