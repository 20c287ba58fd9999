import type { Command } from "commander";
import { expect } from "vitest";
import { Metrics } from "../../src/server/telemetry/metrics.js";
import { test } from "../support/berth.js";
import { program, withDescendants } from "./commands.js";
import { PAGES, read } from "./pages.js";

function captures(text: string, pattern: RegExp) {
  const found = Array.from(text.matchAll(pattern), ([, capture]) => capture);
  expect(found, `matches of ${pattern}`).not.toEqual([]);
  return found;
}

const MANUAL = PAGES.filter((path) => !path.startsWith("docs/reference/"))
  .map(read)
  .join("\n");
/** Each line of a fenced block, joined with the lines that continue it, and each span of code. */
const CODE = [...MANUAL.replaceAll("\\\n", " ").matchAll(/^ *```\w*\n(.*?)^ *```|`([^`]+)`/gms)].flatMap(
  ([, block, span]) => block?.split("\n") ?? span.replaceAll("\n", " "),
);
const PROGRAM = program();

function flagsOf(commands: readonly Command[]): string[] {
  return [
    "--help",
    ...commands.flatMap(({ options }) => options.flatMap(({ long, short }) => [long, short])),
  ];
}

/** The first word of a command line that is no command, or no flag of its command. */
function unknownWord(line: string) {
  // What follows `--` belongs to another program, and `-it` is two flags.
  const words = line
    .replace(/ -- .*/, "")
    .replace(/ -([a-z])([a-z])\b/, " -$1 -$2")
    .split(/ +/);
  const path = [PROGRAM];
  for (const word of words) {
    const { commands } = path.at(-1)!;
    if (commands.length === 0 || !/^[a-z][a-z-]*$/.test(word) || word === "help") break;
    const command = commands.find((each) => [each.name(), ...each.aliases()].includes(word));
    if (!command) return word;
    path.push(command);
  }
  const flags = flagsOf([...path, ...withDescendants(path.at(-1)!)]);
  return words
    .map((word) => /^\[?(--?[a-z][a-z\d-]*)/i.exec(word)?.[1])
    .find((flag) => flag && !flags.includes(flag));
}

test("every metric and label that the manual names exists", async ({ berth }) => {
  const served = captures(await (await berth.fetch("/metrics")).text(), /^# TYPE (\w+)/gm);
  const labels = new Metrics().registry.getMetricsAsArray().flatMap(({ labelNames }) => labelNames);
  const named = captures(MANUAL, /\b((?:berth|ate|rpc_server)_[a-z_]+?)(?:_bucket|_count|_sum)?\b/g);
  expect(named.filter((name) => ![...served, ...labels].includes(name))).toEqual([]);
});

test("every command line in the manual has a real command, and only that command's flags", () => {
  expect(["get workers --wide", "store mend", "get workers -o wide"].map(unknownWord)).toEqual([
    "--wide",
    "mend",
    undefined,
  ]);
  const lines = captures(CODE.join("\n"), /(?:^|[$;&|(] ?|npx |sudo )berth ([^\n#|;&)']+)/gm);
  expect(lines.filter(unknownWord)).toEqual([]);
});

test("every flag that the manual names by itself exists", () => {
  const flags = [
    ...flagsOf(withDescendants(PROGRAM)),
    ...captures(read("bench/main.ts") + read("test/faults/main.ts"), /"(--[a-z-]+)/g),
  ];
  const named = captures(CODE.join("\n"), /^(--[a-z][a-z\d-]*)/gm);
  expect(named.filter((flag) => !flags.includes(flag))).toEqual([]);
});
