import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";

export const pathOf = (file: string) =>
  fileURLToPath(new URL(`../../deploy/monitoring/${file}`, import.meta.url));

/** JSON is YAML too. */
export const load = (file: string) => parse(readFileSync(pathOf(file), "utf8"));

const captures = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, found]) => found);
const dashboard = load("dashboard.json");

/** `shown` are the labels that a legend or an annotation prints. */
export const PANELS = dashboard.panels.flatMap(({ title, targets = [] }) =>
  targets.map(({ refId, expr, legendFormat = "" }) => ({
    name: `${title} (${refId})`,
    expr,
    shown: captures(legendFormat, /\{\{(\w+)\}\}/g),
  })),
);

export const VARIABLES = dashboard.templating.list
  .filter(({ type }) => type === "query")
  .map(({ name, query }) => {
    const [, expr, label] = /^label_values\((.*), (\w+)\)$/.exec(query)!;
    return { name, expr, shown: [label] };
  });

export const ALERTS = load("alerts.yaml").groups.flatMap(({ rules }) =>
  rules.map(({ alert, expr, annotations }) => ({
    name: alert,
    expr,
    shown: captures(Object.values(annotations).join(" "), /\$labels\.(\w+)/g),
  })),
);

const GROUPING = /\b(?:by|without|on|ignoring) \(([^)]*)\)/g;

/** The metrics that a query selects, each with the values that it asks for, and every label that it names. */
export function namesIn(expr: string) {
  const words = expr.replace(GROUPING, "(").replace(/\[.*?\]/g, "");
  const selectors = [...words.matchAll(/\b([a-z_]\w*)\b(?!\s*\()(?:\{(.*?)\})?/g)]
    .filter(([, word]) => !["and", "or", "unless", "bool"].includes(word))
    .map(([, metric, matchers = ""]) => ({
      metric,
      named: captures(matchers, /(\w+)[=!]/g),
      equal: Object.fromEntries(Array.from(matchers.matchAll(/(\w+)="(.*?)"/g), ([, k, v]) => [k, v])),
    }));
  const grouped = captures(expr, GROUPING).flatMap((list) => list.split(", "));
  return { selectors, labels: [...grouped, ...selectors.flatMap(({ named }) => named)] };
}

/** A query as Grafana sends it, with every variable at All but the job. */
export function interpolate(expr: string, job: string) {
  return expr
    .replaceAll("$__rate_interval", "4m")
    .replaceAll("$job", job)
    .replace(/\$(cluster|namespace)/g, ".*");
}
