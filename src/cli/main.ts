#!/usr/bin/env node
import { run } from "./run.js";

// A reader that leaves early, as `head` does, loses the output, but the command still does all its work.
process.stderr.on("error", () => undefined);
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code === "EPIPE") return;
  process.stderr.write(`error: cannot write the output: ${error.message}\n`);
  process.exit(1);
});

process.exitCode = await run(process.argv.slice(2), process);
