import { readFileSync, writeFileSync } from "node:fs";
import type { Command } from "commander";
import { expect } from "vitest";
import { buildProgram } from "../src/cli/run.js";
import { Terminal } from "../src/cli/terminal.js";
import * as library from "../src/index.js";
import { read } from "./docs/pages.js";
import { test } from "./support/berth.js";

/** Names that users rely on, one a line. `npm run freeze` adds the new ones at a release. */
const RELEASED = new URL("fixtures/released-names.txt", import.meta.url);

/** Types exist only in the source. The messages' schemas are left to `buf breaking`. */
function exportNames() {
  const listed = read("src/index.ts").match(/(?<=^export (?:type )?\{)[^}]*/gm)!;
  const values = Object.keys(library).filter((name) => !name.endsWith("Schema"));
  return [...listed.join().match(/\b(?!type\b)\w+/g)!, ...values].map((name) => `export ${name}`);
}

function commandNames(command: Command, path: string): string[] {
  const flags = command.options.flatMap(({ long, short, envVar, argChoices = [] }) => [
    ...[long, short, envVar].filter(Boolean),
    ...argChoices.map((choice) => `${long}=${choice}`),
  ]);
  return [
    path,
    ...flags.map((flag) => `${path} ${flag}`),
    ...command.commands.flatMap((below) => commandNames(below, `${path} ${below.name()}`)),
  ];
}

test("no released export, command, flag or metric has gone", async ({ berth }) => {
  const scrape = await (await berth.fetch("/metrics")).text();
  const present = new Set([
    ...exportNames(),
    ...commandNames(buildProgram(new Terminal(process)), "berth"),
    ...scrape.match(/(?<=^# TYPE )(?!process_|nodejs_)\w+/gm)!.map((name) => `metric ${name}`),
  ]);
  const released = readFileSync(RELEASED, "utf8").match(/.+/g)!;
  expect(released.filter((name) => !present.has(name))).toEqual([]);
  if (process.env.npm_lifecycle_event === "freeze")
    writeFileSync(RELEASED, `${[...present].sort().join("\n")}\n`);
});
