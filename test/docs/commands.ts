import type { Command } from "commander";
import { buildProgram } from "../../src/cli/run.js";
import { Terminal } from "../../src/cli/terminal.js";

export const program = () => buildProgram(new Terminal(process));

export function withDescendants(command: Command): Command[] {
  return [command, ...command.commands.flatMap(withDescendants)];
}
