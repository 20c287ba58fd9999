import { Readable } from "node:stream";
import { expect, vi } from "vitest";
import { run } from "../../src/cli/run.js";
import { test as base } from "../support/berth.js";

type Options = { stdin?: string | Buffer; env?: Record<string, string> };

/** Starts a command line in this process. A string is split at its spaces. */
export function startCli(line: string | string[], { stdin = "", env = {} }: Options = {}) {
  const output = { stdout: "", stderr: "" };
  const reader = new AbortController();
  const done = run(typeof line === "string" ? line.split(" ").filter(Boolean) : line, {
    stdin: Readable.from([Buffer.from(stdin)]),
    stdout: { write: (text) => (output.stdout += text) },
    stderr: { write: (text) => (output.stderr += text) },
    env,
    readerLeft: reader.signal,
  }).then((code) => ({ code, ...output }));
  return {
    done,
    /** Waits until either stream holds the text. */
    shows: (text: string) =>
      vi.waitFor(() => expect(output.stdout + output.stderr).toContain(text), {
        timeout: 20_000,
        interval: 5,
      }),
    /** Stops reading, which ends a watch. */
    leave() {
      reader.abort();
      return done;
    },
  };
}

export function runCli(line: string | string[], options?: Options) {
  return startCli(line, options).done;
}

/** Adds `cli`, which runs a command line against the test's server, and `start`, which does not wait for it. */
export const test = base.extend<{
  cli: (line: string | string[], stdin?: string | Buffer) => ReturnType<typeof runCli>;
  start: (line: string) => ReturnType<typeof startCli>;
}>({
  cli: ({ berth }, use) =>
    use((line, stdin) => runCli(line, { stdin, env: { BERTH_SERVER: berth.grpcAddress } })),
  start: ({ berth }, use) => use((line) => startCli(line, { env: { BERTH_SERVER: berth.grpcAddress } })),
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
