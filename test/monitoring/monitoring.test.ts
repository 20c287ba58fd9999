import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { type Berth, test } from "../support/berth.js";
import { createPool } from "../support/capacity.js";
import type { Scrape } from "../support/metrics.js";
import { outcome } from "../support/refusals.js";
import { isOnPath, run } from "../support/tools.js";
import { ALERTS, interpolate, load, namesIn, PANELS, pathOf, VARIABLES } from "./queries.js";

/** Prometheus adds these. */
const TARGET_LABELS = ["cluster", "namespace", "job", "instance"];

/** A scrape of a fleet that has something for every panel. */
async function busyScrape(berth: Berth) {
  await berth.worker("unregistered");
  await berth.registeredWorker("w1", { actors: 1, cpu: "2", memory: "1Gi" });
  await berth.template("web", { cpu: "1", memory: "256Mi" });
  await berth.runningActor("a1");
  expect(await outcome(berth.runningActor("a2"))).toBe("FLEET_FULL");
  await createPool(berth, 1);
  return berth.metrics();
}

async function testRules(file: string) {
  const { code, stdout, stderr } = await run("promtool", ["test", "rules", file]);
  expect(code, stdout + stderr).toBe(0);
}

/** Five minutes of the dashboard's metrics on one replica, in which gauges hold the scrape's values and counts rise by them. */
function history({ samples }: Scrape, target: Record<string, string>) {
  const queried = new Set(
    [...PANELS, ...VARIABLES].flatMap(({ expr }) => namesIn(expr).selectors.map(({ metric }) => metric)),
  );
  return samples
    .filter(({ name }) => queried.has(name))
    .map(({ name, labels, value }) => {
      const pairs = Object.entries({ ...labels, ...target }).map(([key, text]) => `${key}="${text}"`);
      // A busy machine must not make a replica look stale.
      const level = name === "berth_store_lag_seconds" ? "0" : value.toFixed(6);
      const values = /_(total|count|sum|bucket)$/.test(name) ? `0+${level}x5` : `${level}+0x5`;
      return { series: `${name}{${pairs.join(",")}}`, values };
    });
}

test("each alert fires on trouble, and is quiet without", async ({ skip }) => {
  skip(!isOnPath("promtool"), "promtool is not on PATH");
  await testRules(pathOf("alerts.test.yaml"));
  const checks = load("alerts.test.yaml").tests.flatMap(({ alert_rule_test }) => alert_rule_test);
  const checked = (fires) =>
    new Set(checks.filter((each) => each.exp_alerts.length > 0 === fires).map((each) => each.alertname));
  const all = new Set(ALERTS.map(({ name }) => name));
  expect([checked(true), checked(false)]).toEqual([all, all]);
});

test("the server exports every metric, label and value that the dashboard and the alerts name", async ({
  berth,
}) => {
  const scrape = await busyScrape(berth);
  for (const { name, expr, shown } of [...PANELS, ...VARIABLES, ...ALERTS]) {
    const { selectors, labels } = namesIn(expr);
    expect(selectors, name).not.toEqual([]);
    const exported = selectors.flatMap(({ metric, equal }) => {
      const series = scrape.series(metric, equal);
      expect.soft(series, `${name}: ${metric} ${JSON.stringify(equal)}`).not.toEqual([]);
      return series.flatMap((each) => Object.keys(each.labels));
    });
    const known = [...exported, ...TARGET_LABELS];
    const unknown = [...labels, ...shown].filter((label) => !known.includes(label));
    expect.soft(unknown, name).toEqual([]);
  }
});

test("every panel has data, and counts a fleet once for each installation, not each replica", async ({
  berth,
  skip,
}) => {
  skip(!isOnPath("promtool"), "promtool is not on PATH");
  const scrape = await busyScrape(berth);
  const input_series = [
    { job: "single", instance: "a", pod: "a" },
    { job: "pair", instance: "b", pod: "b" },
    { job: "pair", instance: "c", pod: "c" },
  ].flatMap((target) => history(scrape, target));

  const sum = (expr, job) => `sum(${interpolate(expr, job)})`;
  const ofFleet = PANELS.filter(({ expr }) => !/rate\(|^\w+\{/.test(expr));
  expect(ofFleet.length).toBeGreaterThan(10);
  const truths = [
    ...[...PANELS, ...VARIABLES].map(({ expr }) => `count(${interpolate(expr, "pair")}) > bool 0`),
    ...ofFleet.flatMap(({ expr }) => [
      `${sum(expr, "pair")} == bool ${sum(expr, "single")}`,
      // Over two installations that are alike, an amount doubles and a share does not.
      `${sum(expr, ".*")} == bool ${expr.includes(" / ") ? 1 : 2} * ${sum(expr, "single")}`,
    ]),
  ];
  const promql_expr_test = truths.map((expr) => ({
    expr,
    eval_time: "5m",
    exp_samples: [{ labels: "{}", value: 1 }],
  }));

  const directory = mkdtempSync(join(tmpdir(), "berth-dashboard-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const file = join(directory, "test.json");
  writeFileSync(file, JSON.stringify({ tests: [{ interval: "1m", input_series, promql_expr_test }] }));
  await testRules(file);
});
