import { InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../../model/duration.js";
import type { CommonFlags } from "../flags.js";
import { UsageError } from "../usage.js";

/** Longer than the server's default deadlines, so that its verdict on an operation comes first. */
const TIMEOUT_MINUTES_DEFAULT = 5;

export interface WaitFlags extends CommonFlags {
  /** In milliseconds. */
  readonly timeout: number;
  /** False with `--no-wait`. */
  readonly wait?: boolean;
}

export function timeoutOption(description = "how long to wait for each name"): Option {
  return new Option("--timeout <duration>", description)
    .default(TIMEOUT_MINUTES_DEFAULT * 60_000, `${TIMEOUT_MINUTES_DEFAULT}m`)
    .argParser((text) => {
      const milliseconds = parseDuration(text);
      if (milliseconds) return milliseconds;
      throw new InvalidArgumentError("Use a duration above zero and up to a week, such as 30s or 2m.");
    });
}

/** `--timeout` as a deadline for the server to keep, which counts in whole seconds. */
export function timeoutSeconds({ timeout }: WaitFlags, hoursMax: number, flag: string): number {
  const seconds = Math.ceil(timeout / 1000);
  if (seconds > hoursMax * 3600) throw new UsageError(`with ${flag}, --timeout is at most ${hoursMax}h.`);
  return seconds;
}

export function noWaitOption(until: string): Option {
  return new Option("--no-wait", `return once ${until}`);
}
