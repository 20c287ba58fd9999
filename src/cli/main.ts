#!/usr/bin/env node
import { stopTracing } from "../tracing/tracing.js";
import { run } from "./run.js";

const readerLeft = new AbortController();

// A reader that leaves early, as `head` does, loses the output, but the command still does all its work.
process.stderr.on("error", () => undefined);
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  readerLeft.abort();
  if (error.code === "EPIPE") return;
  process.stderr.write(`error: cannot write the output: ${error.message}\n`);
  process.exit(1);
});

process.exitCode = await run(process.argv.slice(2), {
  // Node opens standard input when it is first asked for, and most commands have no use for it.
  get stdin() {
    return process.stdin;
  },
  stdout: process.stdout,
  stderr: process.stderr,
  env: process.env,
  readerLeft: readerLeft.signal,
});

// The SDK's retries would keep the process alive.
if (!(await stopTracing())) process.exit();
