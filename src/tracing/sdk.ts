// The only file that imports OpenTelemetry. It is loaded when tracing is turned on.
import { createRequire } from "node:module";
import {
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span as SdkSpan,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { setGlobalErrorHandler, W3CTraceContextPropagator } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import {
  defaultResource,
  detectResources,
  envDetector,
  resourceFromAttributes,
} from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { messageOf } from "../model/text.js";
import type { Attributes, Span, Tracer, TracingLog } from "./tracer.js";

/** A collector that stays down is logged this often. */
const WARNING_INTERVAL_MS = 60_000;

const KINDS = { server: SpanKind.SERVER, client: SpanKind.CLIENT, consumer: SpanKind.CONSUMER };
const W3C = new W3CTraceContextPropagator();

/** The SDK reads its own variables: the endpoint, headers, sampler, resource and the limits of its queue. */
export function openTracer(service: string, log: TracingLog): Tracer {
  const { version } = createRequire(import.meta.url)("berth/package.json") as { version: string };
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": service, "service.version": version }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
  });
  const tracer = provider.getTracer("berth", version);
  let warnedMs = -Infinity;
  setGlobalErrorHandler((error) => {
    if (performance.now() - warnedMs < WARNING_INTERVAL_MS) return;
    warnedMs = performance.now();
    log.warn(`spans were dropped, since the collector did not take them: ${messageOf(error)}`);
  });
  return {
    begin(name, { kind, traceparent, attributes }) {
      const parent = W3C.extract(ROOT_CONTEXT, { traceparent }, defaultTextMapGetter);
      return new OpenSpan(tracer.startSpan(name, { kind: kind && KINDS[kind], attributes }, parent));
    },
    shutdown: () => provider.shutdown(),
  };
}

class OpenSpan implements Span {
  ended = false;
  readonly #span: SdkSpan;
  #failed = false;

  constructor(span: SdkSpan) {
    this.#span = span;
  }

  get traceparent(): string {
    const headers = { traceparent: "" };
    W3C.inject(trace.setSpan(ROOT_CONTEXT, this.#span), headers, defaultTextMapSetter);
    return headers.traceparent;
  }

  annotate(attributes: Attributes): void {
    this.#span.setAttributes(attributes);
  }

  fail(reason: string): void {
    if (this.#failed) return;
    this.#failed = true;
    this.#span.setAttribute("error.type", reason).setStatus({ code: SpanStatusCode.ERROR });
  }

  end(): void {
    this.ended = true;
    this.#span.end();
  }
}
