import { parse } from "yaml";
import { Metrics } from "../../../src/server/telemetry/metrics.js";
import { read } from "../pages.js";
import { code, page, table } from "./markdown.js";

export function metricsPage() {
  const metrics = new Metrics().registry.getMetricsAsArray().sort((a, b) => (a.name < b.name ? -1 : 1));
  const alerts = parse(read("deploy/monitoring/alerts.yaml")).groups.flatMap(({ rules }) => rules);
  return page(
    "Metrics and alerts",
    "`src/server/telemetry/metrics.ts` and `deploy/monitoring/alerts.yaml`",
    "[Monitoring](../monitoring.md) says how to scrape these, and how to add them up over several replicas.",
    "## Metrics",
    table(
      ["Metric", "Type", "Labels", "Measures"],
      metrics.map(({ name, type, labelNames, help }) => [
        code(name),
        type,
        labelNames.map(code).join(", "),
        help,
      ]),
    ),
    "## Alerts",
    table(
      ["Alert", "Severity", "Fires after", "Says", "What to do"],
      alerts.map(({ alert, labels, for: delay = "no delay", annotations }) => [
        code(alert),
        labels.severity,
        delay,
        annotations.summary.replace(/\{\{.*?\}\}/g, "…"),
        annotations.description,
      ]),
    ),
  );
}
