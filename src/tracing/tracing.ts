// What the rest of Berth knows of tracing. Until `startTracing` finds a collector, each function only runs its work.
import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import type { Attributes, Span, SpanOptions, Tracer, TracingLog } from "./tracer.js";

/** How long a process that is stopping waits for the collector. */
const FLUSH_MS_MAX = 2000;
const PROTOCOL = "http/protobuf";

/** It hooks into promises only from its first use, so it costs nothing while tracing is off. */
const active = new AsyncLocalStorage<Span | undefined>();
let tracer: Tracer | undefined;
let flushed: Promise<boolean> | undefined;

/** Call it before the server, agent or gateway starts. The variables may be meant for other programs too, so a bad one only warns. */
export async function startTracing(service: string, log: TracingLog): Promise<void> {
  const endpoint = exporterSetting("ENDPOINT");
  const exporters = variable("OTEL_TRACES_EXPORTER") ?? "otlp";
  if (!endpoint || exporters === "none" || variable("OTEL_SDK_DISABLED")?.toLowerCase() === "true") return;
  if (!/\botlp\b/.test(exporters) || (exporterSetting("PROTOCOL") ?? PROTOCOL) !== PROTOCOL)
    log.warn(`tracing is off: Berth has only the exporter otlp, with the protocol ${PROTOCOL}`);
  // The SDK would send to localhost in place of an endpoint that it cannot read.
  else if (!/^https?:\/\//i.test(endpoint) || !URL.canParse(endpoint))
    log.warn("tracing is off: the OTLP endpoint must be a URL, such as http://collector:4318");
  else tracer = (await import("./sdk.js")).openTracer(service, log);
}

/** Sends the spans that are left. False if the collector did not take them in time, and the SDK may be trying still. */
export function stopTracing(): Promise<boolean> {
  if (!tracer) return Promise.resolve(true);
  return (flushed ??= Promise.race([
    tracer.shutdown().then(() => true),
    sleep(FLUSH_MS_MAX, false, { ref: false }),
  ]).catch(() => false));
}

export function isTracing(): boolean {
  return tracer !== undefined;
}

/** Runs `work` in a span, whose parent is the one in `options` or none. */
export function traced<Result>(
  name: string,
  options: SpanOptions,
  work: () => Promise<Result>,
): Promise<Result> {
  if (!tracer) return work();
  const span = tracer.begin(name, options);
  return active.run(span, async () => {
    try {
      return await work();
    } catch (error) {
      // Not its message, which may quote a request or a workload's output.
      span.fail(error instanceof Error ? ("reason" in error ? String(error.reason) : error.name) : "_OTHER");
      throw error;
    } finally {
      span.end();
    }
  });
}

/** Runs `work` in a child of the current span, if there is one. */
export function tracedStep<Result>(
  name: string,
  attributes: Attributes,
  work: () => Promise<Result>,
): Promise<Result> {
  const traceparent = currentSpan()?.traceparent;
  return traceparent ? traced(name, { traceparent, attributes }, work) : work();
}

/** A timer or a listener may outlive the span that made it, and what it does then is no part of that span. */
export function currentSpan(): Pick<Span, "traceparent" | "annotate" | "fail"> | undefined {
  const span = tracer && active.getStore();
  return span?.ended ? undefined : span;
}

/** For a call that may start a loop which serves other callers too. */
export function outsideSpan<Result>(work: () => Result): Result {
  return tracer ? active.run(undefined, work) : work();
}

function exporterSetting(name: string): string | undefined {
  return variable(`OTEL_EXPORTER_OTLP_TRACES_${name}`) ?? variable(`OTEL_EXPORTER_OTLP_${name}`);
}

function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}
