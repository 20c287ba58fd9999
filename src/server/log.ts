import { type DestinationStream, destination, type Logger, pino, stdTimeFunctions } from "pino";

export type LogFormat = "auto" | "json" | "text";

/** If nothing reads the log, lines beyond this are dropped rather than held without limit. */
const BUFFERED_BYTES_MAX = 16 * 1024 * 1024;

/** Logs to standard error: JSON lines, or under `auto` plain text if that is a terminal. */
export function createLog(level: string, format: LogFormat): Logger {
  const output = destination({ dest: 2, sync: false, maxLength: BUFFERED_BYTES_MAX });
  const asText = format === "text" || (format === "auto" && process.stderr.isTTY);
  const stream: DestinationStream = asText ? { write: (line) => output.write(toText(line)) } : output;
  return pino(
    {
      level,
      base: null,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    stream,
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
