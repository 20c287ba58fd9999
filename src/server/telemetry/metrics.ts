import type * as prom from "prom-client";
import { DEMAND_SOURCES, type SourcedDemand } from "../../control/unmet-demand.js";
import { LOSS_REASONS } from "../../domain/actors/state-loss.js";
import { toUnits } from "../../model/quantity.js";
import { UNKNOWN_CLASS } from "../../model/sandbox-class.js";
import { amountIn, isNamedResource, resourcesIn } from "../../model/size.js";
import type { PoolCensus } from "../../scheduler/census.js";
import type { AtespaceReading } from "./atespace-metrics.js";
import { Counter, Gauge, Histogram, processMetrics, Registry } from "./prometheus.js";

const CALL_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
const PLACEMENT_SECONDS = [0.00001, 0.00005, 0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1];
const BATCH_COMMANDS = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512];

/** A scrape drops the series of classes that have gone. If nothing scrapes, this many new classes do. */
const CLASSES_BETWEEN_SCRAPES_MAX = 1000;

/** The gauges that have no labels. */
const LEVELS = {
  berth_store_revision: "The last revision that this server has applied.",
  berth_store_lag_seconds: "Time since this server last knew that it had seen every commit.",
  berth_store_failing: "1 from this server's failed read or write of the store until it works again.",
  berth_write_queue_length: "Commands that wait in this server for a commit.",
  berth_agents_attached: "Agent streams that this server holds.",
  berth_reload_faults:
    "Changed TLS files or policy that this server has refused, leaving the old ones in force.",
  berth_watches_open: "Watches that this server holds.",
  berth_evacuations_running: "Workers that are being evacuated.",
  berth_operations_in_flight: "Actors that have an operation under way.",
  berth_operations_overdue: "Operations that are past their deadline, and have not been ended yet.",
};

/** What is read afresh for each scrape. */
export interface Readings {
  readonly pools: readonly PoolCensus[];
  readonly templateClasses: readonly string[];
  readonly waiting: readonly { sandboxClass: string; reason: string; actors: number }[];
  readonly unmetDemand: readonly SourcedDemand[];
  readonly warmPools: readonly { sandboxClass: string; size: number; ready: number }[];
  readonly atespaces: readonly AtespaceReading[];
  readonly levels: Record<keyof typeof LEVELS, number>;
}

/** Every metric. No label holds the name of a worker, an actor or a template, so series do not grow with them. */
export class Metrics {
  readonly registry = new Registry();
  /** The counters and histograms. Gauges are made afresh for each scrape. */
  readonly #cumulative: (prom.Counter | prom.Histogram)[] = [];
  /** The classes that have counters and histograms, and those that had a worker or a template at the last scrape. */
  readonly #classesSeen = new Set<string>();
  #classesInUse = new Set<string>();

  readonly calls = this.#histogram(
    "rpc_server_call_duration_seconds",
    "Time to answer a call, on either port. The code is OK or a gRPC code, such as NOT_FOUND.",
    CALL_SECONDS,
    ["rpc_method", "rpc_response_status_code"],
  );
  readonly placements = this.#histogram(
    "ate_scheduler_assignment_duration_seconds",
    "Time to choose a worker, without the commit. The outcome is assigned, no_capacity, or error if the commit failed.",
    PLACEMENT_SECONDS,
    ["ate_scheduler_outcome", "ate_sandbox_class"],
  );
  readonly operations = this.#histogram(
    "ate_actor_lifecycle_operation_duration_seconds",
    "Time to answer a create, resume, suspend, pause, revert, resize or delete. The error is a gRPC code, or empty on success.",
    CALL_SECONDS,
    ["ate_actor_operation_name", "ate_sandbox_class", "error_type"],
  );
  readonly crashes = this.#counter("ate_actor_crashes_total", "Actors that became CRASHED.", [
    "ate_sandbox_class",
  ]);
  readonly losses = this.#counter(
    "berth_state_losses_total",
    "Saves, starts and recoveries that kept less than the actor's template prefers.",
    ["ate_sandbox_class", "reason"],
  );
  readonly salvages = this.#counter(
    "berth_salvages_total",
    "Attempts to save a crashed run's volumes. The outcome is saved or failed.",
    ["ate_sandbox_class", "outcome"],
  );
  readonly expiries = this.#counter(
    "berth_operations_expired_total",
    "Resumes, suspends, pauses and resizes that their deadline ended.",
    ["ate_sandbox_class"],
  );
  readonly registrations = this.#counter(
    "berth_registrations_total",
    "Valid RegisterWorker calls. The outcome is first, changed, unchanged, class_mismatch, not_found or error.",
    ["outcome"],
  );
  readonly claims = this.#counter(
    "berth_claims_total",
    "Claims on warm pools that got an actor. The outcome is warm, cold or repeated.",
    ["outcome"],
  );
  readonly egressConnections = this.#counter(
    "berth_egress_connections_total",
    "Outbound connections that sandboxes were allowed.",
    [],
  );
  readonly egressRefusals = this.#counter(
    "berth_egress_refusals_total",
    "Outbound look-ups, connections and requests that were refused.",
    [],
  );
  readonly egressBytes = this.#counter(
    "berth_egress_bytes_total",
    "Bytes on sandboxes' outbound connections. The direction is sent or received.",
    ["direction"],
  );
  readonly commits = this.#histogram(
    "berth_commit_duration_seconds",
    "Time from asking for the write lock to a durable commit.",
    CALL_SECONDS,
    [],
  );
  readonly batches = this.#histogram(
    "berth_commit_batch_size",
    "Commands in one commit.",
    BATCH_COMMANDS,
    [],
  );

  readonly #workers = this.#gauge(
    "ate_workerpool_workers",
    "Workers by pool and class. The state is unschedulable or else, by booked slots, idle, partial or at_capacity.",
    ["ate_workerpool_namespace", "ate_workerpool_name", "ate_worker_state", "ate_sandbox_class"],
  );
  readonly #slots = this.#gauge(
    "berth_slots",
    "Slots, booked or free. Only workers that are idle or partial count as having any free.",
    ["ate_sandbox_class", "state"],
  );
  readonly #cpu = this.#gauge("berth_cpu_cores", "Cpu, booked or free.", ["ate_sandbox_class", "state"]);
  readonly #memory = this.#gauge("berth_memory_bytes", "Memory, booked or free.", [
    "ate_sandbox_class",
    "state",
  ]);
  readonly #restricted = this.#gauge(
    "berth_workers_restricted",
    "Workers that are closed to some actors, by a cordon or a taint.",
    ["ate_sandbox_class", "by"],
  );
  readonly #drifted = this.#gauge(
    "berth_workers_drifted",
    "Workers whose agents hold other sandboxes than the ledger says.",
    ["ate_sandbox_class"],
  );
  readonly #waiting = this.#gauge(
    "berth_actors_waiting",
    "Actors that are queued for room. The reason FLEET_FULL asks for more of the same workers, and NO_MATCHING_WORKER for others.",
    ["ate_sandbox_class", "reason"],
  );
  readonly #unmet = this.#gauge(
    "berth_unmet_demand",
    "The slots, cpu and memory that actors lack, and that more workers would give. The source is queued, refused or warm_pool.",
    ["ate_sandbox_class", "source", "resource"],
  );
  readonly #warm = this.#gauge(
    "berth_warm_pool_actors",
    "Members of warm pools. The state is wanted or ready.",
    ["ate_sandbox_class", "state"],
  );
  readonly #named = this.#gauge("berth_named_resources", "Resources such as GPUs, booked or free.", [
    "ate_sandbox_class",
    "resource",
    "state",
  ]);
  readonly #atespaces = this.#gauge(
    "berth_atespace_resources",
    "The busiest atespaces, and the rest as _other. The resource is running, actors, cpu or memory, and the state is used or quota.",
    ["atespace", "resource", "state"],
  );
  readonly #levels = Object.entries(LEVELS).map(
    ([name, help]) => [name as keyof typeof LEVELS, this.#gauge(name, help, [])] as const,
  );

  /**
   * Call this before counting anything under a class, so that its series are dropped when it goes. It starts the
   * counts at zero, since `increase` misses the first event unless the series was there before.
   */
  expectClass(sandboxClass: string): void {
    if (sandboxClass === UNKNOWN_CLASS || this.#classesSeen.has(sandboxClass)) return;
    if (this.#classesSeen.size >= this.#classesInUse.size + CLASSES_BETWEEN_SCRAPES_MAX)
      void this.#dropUnusedClasses();
    this.#classesSeen.add(sandboxClass);
    const labels = { ate_sandbox_class: sandboxClass };
    this.crashes.inc(labels, 0);
    this.expiries.inc(labels, 0);
    for (const reason of LOSS_REASONS) this.losses.inc({ ...labels, reason }, 0);
    for (const outcome of ["saved", "failed"]) this.salvages.inc({ ...labels, outcome }, 0);
    for (const outcome of ["assigned", "no_capacity"])
      this.placements.zero({ ate_scheduler_outcome: outcome, ...labels });
  }

  async render({
    pools,
    templateClasses,
    waiting,
    unmetDemand,
    warmPools,
    atespaces,
    levels,
  }: Readings): Promise<string> {
    for (const gauge of [
      this.#workers,
      this.#slots,
      this.#cpu,
      this.#memory,
      this.#restricted,
      this.#drifted,
      this.#waiting,
      this.#unmet,
      this.#warm,
      this.#named,
      this.#atespaces,
    ])
      gauge.reset();
    for (const pool of pools) this.#addPool(pool);
    this.#classesInUse = new Set([...templateClasses, ...pools.map((pool) => pool.sandboxClass)]);
    // An autoscaler needs to see the demand fall to zero, not vanish, even for a class with no workers.
    for (const sandboxClass of this.#classesInUse) {
      this.expectClass(sandboxClass);
      for (const reason of ["FLEET_FULL", "NO_MATCHING_WORKER"])
        this.#waiting.labels(sandboxClass, reason).set(0);
      for (const source of DEMAND_SOURCES)
        this.#addUnmet({ sandboxClass, source, slots: 0, cpuCores: 0, memoryBytes: 0 });
    }
    for (const demand of unmetDemand) this.#addUnmet(demand);
    for (const { sandboxClass, reason, actors } of waiting)
      this.#waiting.labels(sandboxClass, reason).inc(actors);
    for (const { sandboxClass, size, ready } of warmPools) {
      this.#warm.labels(sandboxClass, "wanted").inc(size);
      this.#warm.labels(sandboxClass, "ready").inc(ready);
    }
    for (const { value, ...labels } of atespaces) this.#atespaces.inc(labels, value);
    for (const [name, gauge] of this.#levels) gauge.set(levels[name]);
    await this.#dropUnusedClasses();
    return (await Promise.all([this.registry.metrics(), processMetrics().metrics()])).join("\n");
  }

  async #dropUnusedClasses(): Promise<void> {
    const unused = [...this.#classesSeen].filter((name) => !this.#classesInUse.has(name));
    if (unused.length === 0) return;
    for (const name of unused) this.#classesSeen.delete(name);
    for (const metric of this.#cumulative) {
      for (const { labels } of (await metric.get()).values) {
        const name = String(labels.ate_sandbox_class ?? UNKNOWN_CLASS);
        if (name !== UNKNOWN_CLASS && !this.#classesSeen.has(name) && !("le" in labels))
          metric.remove(labels);
      }
    }
  }

  #addUnmet({ sandboxClass, source, slots, cpuCores: cpu, memoryBytes: memory }: SourcedDemand): void {
    for (const [resource, amount] of Object.entries({ slots, cpu, memory }))
      this.#unmet.labels(sandboxClass, source, resource).inc(amount);
  }

  #addPool(sums: PoolCensus): void {
    for (const [state, workers] of Object.entries(sums.workers)) {
      this.#workers.labels(sums.namespace, sums.pool, state, sums.sandboxClass).set(workers);
    }
    for (const [by, workers] of Object.entries(sums.restricted))
      this.#restricted.labels(sums.sandboxClass, by).inc(workers);
    this.#drifted.labels(sums.sandboxClass).inc(sums.drifted);
    for (const state of ["booked", "free"] as const) {
      this.#slots.labels(sums.sandboxClass, state).inc(sums[state].slots);
      this.#cpu.labels(sums.sandboxClass, state).inc(toUnits(sums[state].cpu));
      this.#memory.labels(sums.sandboxClass, state).inc(toUnits(sums[state].memory));
      for (const name of resourcesIn(sums.capacity, sums.booked).filter(isNamedResource))
        this.#named.labels(sums.sandboxClass, name, state).inc(toUnits(amountIn(sums[state], name)));
    }
  }

  #histogram<Label extends string>(
    name: string,
    help: string,
    buckets: number[],
    labelNames: Label[],
  ): prom.Histogram<Label> {
    const histogram = new Histogram({ name, help, buckets, labelNames, registers: [this.registry] });
    this.#cumulative.push(histogram);
    return histogram;
  }

  #counter<Label extends string>(name: string, help: string, labelNames: Label[]): prom.Counter<Label> {
    const counter = new Counter({ name, help, labelNames, registers: [this.registry] });
    this.#cumulative.push(counter);
    return counter;
  }

  #gauge<Label extends string>(name: string, help: string, labelNames: Label[]): prom.Gauge<Label> {
    return new Gauge({ name, help, labelNames, registers: [this.registry] });
  }
}
