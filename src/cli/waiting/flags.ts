import { InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../../model/duration.js";
import type { CommonFlags } from "../flags.js";
import { UsageError } from "../usage.js";

/** Longer than the server's default deadlines, so that the command sees how the operation ended. */
const TIMEOUT_MINUTES_DEFAULT = 5;

export interface WaitFlags extends CommonFlags {
  /** In milliseconds. */
  readonly timeout: number;
  /** False with `--no-wait`. */
  readonly wait?: boolean;
}

export function timeoutOption(
  description = "How long to wait for each name. The command then exits 1, but an operation that has begun goes on.",
): Option {
  return new Option("--timeout <duration>", description)
    .default(TIMEOUT_MINUTES_DEFAULT * 60_000, `${TIMEOUT_MINUTES_DEFAULT}m`)
    .argParser((text) => {
      const milliseconds = parseDuration(text);
      if (milliseconds) return milliseconds;
      throw new InvalidArgumentError("Use a duration above zero and up to a week, such as 30s or 2m.");
    });
}

/** `--timeout` in whole seconds, for a request whose deadline the server keeps. */
export function timeoutSeconds({ timeout }: WaitFlags, secondsMax: number, flag: string): number {
  const seconds = Math.ceil(timeout / 1000);
  if (seconds > secondsMax) throw new UsageError(`with ${flag}, --timeout is at most ${secondsMax / 3600}h.`);
  return seconds;
}

export function noWaitOption(until: string): Option {
  return new Option("--no-wait", `Return as soon as ${until}.`);
}
