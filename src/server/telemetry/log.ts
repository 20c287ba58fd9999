import { type Logger, pino, stdTimeFunctions } from "pino";

export type LogFormat = "auto" | "json" | "text";

/** If nothing reads the log, lines beyond this are dropped rather than held without limit. */
const BUFFERED_BYTES_MAX = 16 * 1024 * 1024;

/** Logs to standard error: JSON lines, or under `auto` plain text if that is a terminal. */
export function createLog(level: string, format: LogFormat): Logger {
  const asText = format === "text" || (format === "auto" && process.stderr.isTTY);
  let pending = "";
  function flush(): void {
    if (pending && process.stderr.writableLength < BUFFERED_BYTES_MAX) process.stderr.write(pending);
    pending = "";
  }
  // One write for each turn of the event loop. Pino's own buffer would keep the process from exiting
  // for as long as nothing reads it.
  function write(line: string): void {
    if (!pending) setImmediate(flush);
    pending += asText ? toText(line) : line;
  }
  process.once("exit", flush);
  return pino(
    {
      level,
      base: null,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write },
  );
}

function toText(line: string): string {
  const { time, level, msg, ...fields } = JSON.parse(line) as Record<"time" | "level" | "msg", string>;
  const pairs = Object.entries(fields).map(([key, value]) => `${key}=${quote(value)}`);
  return `${[time, level.toUpperCase().padEnd(5), msg, ...pairs].join(" ")}\n`;
}

/** JSON's escapes leave some characters that a terminal would act on. */
function quote(value: unknown): string {
  if (typeof value === "string" && /^[\w./:@-]+$/.test(value)) return value;
  return JSON.stringify(value).replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
