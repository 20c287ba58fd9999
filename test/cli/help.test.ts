import type { Command } from "commander";
import { expect, test } from "vitest";
import { buildProgram } from "../../src/cli/run.js";
import { Terminal } from "../../src/cli/terminal.js";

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
