// An agent's loop on E2B's SDK: write code, run it, read the result, try fixes in forks, pause and wake.
// Start `berth dev`, export the variables that it prints, and run: node examples/e2b-agent.mjs
import { CommandExitError, Sandbox } from "e2b";

if (!process.env.E2B_API_URL || !process.env.E2B_SANDBOX_URL) {
  console.error("Export the E2B_ variables that 'berth dev' prints.");
  process.exit(2);
}

const CHECK = "from mean import mean\nassert mean([1, 2]) == 1.5\nassert mean([]) == 0\n";
const FIRST_DRAFT = "def mean(xs): return sum(xs) / len(xs)";

/** A real agent would show the error to a model here. */
function proposeFixes(error) {
  if (!error.startsWith("ZeroDivisionError")) throw new Error(`no fix is known for: ${error}`);
  return ["def mean(xs): return sum(xs) / (len(xs) + 1)", "def mean(xs): return sum(xs) / max(len(xs), 1)"];
}

/** Gives "ok", or the last line of Python's error. */
async function check(sandbox) {
  try {
    await sandbox.commands.run("python3 -B check.py");
    return "ok";
  } catch (error) {
    if (!(error instanceof CommandExitError)) throw error;
    return error.stderr.trim().split("\n").at(-1);
  }
}

const sandboxes = [await Sandbox.create()];
try {
  const [first] = sandboxes;
  await first.files.write("check.py", CHECK);
  await first.files.write("mean.py", FIRST_DRAFT);
  const error = await check(first);
  console.log(`first draft: ${error}`);

  const fixes = proposeFixes(error);
  let best;
  const forks = await first.fork({ count: fixes.length });
  sandboxes.push(...forks);
  for (const [index, fork] of forks.entries()) {
    await fork.files.write("mean.py", fixes[index]);
    const result = await check(fork);
    console.log(`fix ${index + 1}: ${result}`);
    if (result === "ok") best = fork;
  }

  // A paused sandbox takes no cpu or memory, and its id is all that is needed to go on.
  await best.pause();
  console.log(`paused: ${(await best.getInfo()).state}`);
  console.log(`woken: ${await check(await Sandbox.connect(best.sandboxId))}`);
} finally {
  await Promise.all(sandboxes.map((sandbox) => sandbox.kill()));
}
