import type { Command } from "commander";
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { buildProgram } from "../../src/cli/run.js";
import { Terminal } from "../../src/cli/terminal.js";
import { printed, runCli } from "./run-cli.js";

function helpTextsOf(command: Command): string[] {
  return [
    command.description(),
    ...[...command.options, ...command.registeredArguments].map(({ description }) => description),
    ...command.commands.flatMap(helpTextsOf),
  ];
}

test("every command, argument and flag is described in sentences", () => {
  const texts = helpTextsOf(buildProgram(new Terminal(process)));
  expect(texts).toContain("Print the version.");
  expect(texts.filter((text) => !/^[A-Z].*\.( \(.*\))?$/s.test(text))).toEqual([]);
});

test("every client command's help has examples, and they parse", async () => {
  const verbs = [...(await runCli("--help")).stdout.split("Commands:")[1].matchAll(/^ {2}([a-z]+) {2}/gm)]
    .map(([, verb]) => verb)
    .filter((verb) => !["help", "serve", "demo", "dev", "store", "pki", "token"].includes(verb));
  expect(verbs).toContain("explain");
  for (const verb of verbs) {
    const examples = (await runCli([verb, "--help"])).stdout.match(/(?<=^ {2}berth ).*/gm) ?? [];
    expect(examples, verb).not.toEqual([]);
    // Each gets as far as the server's address, or as the file that it needs.
    for (const example of examples)
      expect((await runCli(example, { env: { BERTH_SERVER: "none" } })).stderr, example).toMatch(
        /BERTH_SERVER|no such file/,
      );
  }
});

test("no command at all prints the help and exits 2", async () => {
  expect(await runCli([])).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining("Usage: berth") });
});

test("--version is the package's", async () => {
  expect(await runCli("--version")).toEqual(printed(manifest.version));
});
