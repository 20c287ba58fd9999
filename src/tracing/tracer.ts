export type Attributes = Readonly<Record<string, string | number | boolean | undefined>>;

export interface SpanOptions {
  readonly kind?: "server" | "client" | "consumer";
  /** The parent, as W3C's header has it. Without a valid one, the span begins a trace. */
  readonly traceparent?: string;
  /** Names and numbers only: never a header, a path, a variable or an error's message. */
  readonly attributes?: Attributes;
}

export interface Span {
  readonly traceparent: string;
  readonly ended: boolean;
  annotate(attributes: Attributes): void;
  /** `reason` is one word, such as `FLEET_FULL`. The first one stays. */
  fail(reason: string): void;
  end(): void;
}

export interface TracingLog {
  warn(message: string): void;
}

/** What Berth needs of the SDK. It stands apart, so that the rest can name it without loading the SDK. */
export interface Tracer {
  begin(name: string, options: SpanOptions): Span;
  /** Sends the spans that are left, and rejects if the collector does not take them. */
  shutdown(): Promise<void>;
}
