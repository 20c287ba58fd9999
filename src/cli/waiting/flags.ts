import { InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../../domain/duration.js";
import type { CommonFlags } from "../flags.js";

/** Longer than the server's default deadlines, so that its verdict on an operation comes first. */
const TIMEOUT_MINUTES_DEFAULT = 5;

export interface WaitFlags extends CommonFlags {
  /** In milliseconds. */
  readonly timeout: number;
  /** False with `--no-wait`. */
  readonly wait?: boolean;
}

export function timeoutOption(): Option {
  return new Option("--timeout <duration>", "how long to wait for each name")
    .default(TIMEOUT_MINUTES_DEFAULT * 60_000, `${TIMEOUT_MINUTES_DEFAULT}m`)
    .argParser((text) => {
      const milliseconds = parseDuration(text);
      if (milliseconds) return milliseconds;
      throw new InvalidArgumentError("Use a duration above zero and up to a week, such as 30s or 2m.");
    });
}

export function noWaitOption(until: string): Option {
  return new Option("--no-wait", `return once ${until}`);
}
