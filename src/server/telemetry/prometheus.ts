// prom-client's index loads OpenTelemetry's API, for its cpu counters. So its parts are loaded one by one, and
// those counters are made here.
import { createRequire } from "node:module";
import type * as prom from "prom-client";

const require = createRequire(import.meta.url);

export const Counter = require("prom-client/lib/counter.js") as typeof prom.Counter;
export const Gauge = require("prom-client/lib/gauge.js") as typeof prom.Gauge;
export const Histogram = require("prom-client/lib/histogram.js") as typeof prom.Histogram;
export const Registry = require("prom-client/lib/registry.js") as typeof prom.Registry;

/** Without `nodejs_active_*`, which list every socket at each scrape, and some of which promtool rejects. */
const COLLECTORS = [
  "processStartTime",
  "osMemoryHeap",
  "processOpenFileDescriptors",
  "processMaxFileDescriptors",
  "eventLoopLag",
  "heapSizeAndUsed",
  "heapSpacesSizeAndUsed",
  "version",
  "gc",
];

const CPU_COUNTERS = {
  process_cpu_user_seconds_total: ["user"],
  process_cpu_system_seconds_total: ["system"],
  process_cpu_seconds_total: ["user", "system"],
} as const;

type Collector = (registry: prom.Registry, config: { eventLoopMonitoringPrecision: number }) => void;

let processRegistry: prom.Registry | undefined;

/** Node's own metrics. Their observers cannot be stopped, so a process makes them once. */
export function processMetrics(): prom.Registry {
  if (processRegistry) return processRegistry;
  processRegistry = new Registry();
  for (const [name, modes] of Object.entries(CPU_COUNTERS)) {
    new Counter({
      name,
      help: `Cpu time in ${modes.join(" and ")} mode.`,
      registers: [processRegistry],
      collect() {
        this.reset();
        for (const mode of modes) this.inc(process.cpuUsage()[mode] / 1e6);
      },
    });
  }
  for (const name of COLLECTORS)
    (require(`prom-client/lib/metrics/${name}.js`) as Collector)(processRegistry, {
      eventLoopMonitoringPrecision: 10,
    });
  return processRegistry;
}
