import { expect } from "vitest";
import { codeName, codeOf } from "../../src/api/status.js";
import { type Reason, Refusal } from "../../src/model/refusal.js";
import * as exports from "../../src/index.js";
import { test } from "../support/berth.js";
import { read } from "./pages.js";

function captures(text: string, pattern: RegExp) {
  const found = Array.from(text.matchAll(pattern), ([, capture]) => capture);
  expect(found, `matches of ${pattern}`).not.toEqual([]);
  return found;
}

function absentFrom(page: string, names: string[]) {
  const text = read(page);
  return names.filter((name) => !text.includes(`\`${name}\``));
}

test("the API page names every RPC", () => {
  const methods = Object.values(exports).flatMap((exported) => exported.methods ?? []);
  expect(methods.length).toBeGreaterThan(40);
  const names = methods.map(({ name }) => name);
  expect(absentFrom("docs/api.md", names)).toEqual([]);
});

test("the API page gives every reason with its code", () => {
  const reasons = captures(read("src/model/refusal.ts"), /^ +\| "(\w+)"/gm) as Reason[];
  const served = reasons.map((reason) => `\`${reason}\` | ${codeName(codeOf(new Refusal(reason, "")))}`);
  const listed = captures(read("docs/api.md").replace(/ +/g, " "), /^\| (`[A-Z_]+` \| [A-Z_]+) \|/gm);
  expect(listed.sort()).toEqual(served.sort());
});

test("the metrics page names every metric but Node's own", async ({ berth }) => {
  const scrape = await (await berth.fetch("/metrics")).text();
  const names = captures(scrape, /^# TYPE (?!process_|nodejs_)(\w+)/gm);
  expect(absentFrom("docs/metrics.md", names)).toEqual([]);
});
