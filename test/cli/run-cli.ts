import { Readable } from "node:stream";
import { run } from "../../src/cli/run.js";
import { test as base } from "../support/berth.js";

type Options = { stdin?: string | Buffer; env?: Record<string, string> };

/** Runs a command line in this process. A string is split at its spaces. */
export async function runCli(line: string | string[], { stdin = "", env = {} }: Options = {}) {
  const result = { code: 0, stdout: "", stderr: "" };
  result.code = await run(typeof line === "string" ? line.split(" ").filter(Boolean) : line, {
    stdin: Readable.from([Buffer.from(stdin)]),
    stdout: { write: (text) => (result.stdout += text) },
    stderr: { write: (text) => (result.stderr += text) },
    env,
  });
  return result;
}

/** Adds `cli`, which runs a command line against the test's server. */
export const test = base.extend<{
  cli: (line: string | string[], stdin?: string | Buffer) => ReturnType<typeof runCli>;
}>({
  cli: ({ berth }, use) =>
    use((line, stdin) => runCli(line, { stdin, env: { BERTH_SERVER: berth.grpcAddress } })),
});

/** The result of a command that printed these lines and nothing else. */
export function printed(...lines: string[]) {
  return { code: 0, stdout: lines.map((line) => `${line}\n`).join(""), stderr: "" };
}

/** A table's rows by their titles, cut where a reader's eye would cut them. */
export function rowsOf({ stdout }: { stdout: string }) {
  const [header = "", ...lines] = stdout.trimEnd().split("\n");
  const titles = [...header.matchAll(/\S+/g)];
  return lines.map((line) =>
    Object.fromEntries(
      titles.map((title, index) => [title[0], line.slice(title.index, titles[index + 1]?.index).trim()]),
    ),
  );
}

export function namesIn(result: { stdout: string }) {
  return rowsOf(result).map((row) => row.NAME);
}
