import { type Command, InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../model/duration.js";

// What the long-running commands share: options that can also be set in the environment.

/** Below this, the heartbeats that follow from a grace period would be most of the server's work. */
const DURATION_MS_MIN = 500;

/** Adds options, each of which is also a `BERTH_` variable. */
export function addSettings(command: Command, options: readonly Option[]): Command {
  for (const option of options)
    command.addOption(option.env(`BERTH_${option.name().toUpperCase().replaceAll("-", "_")}`));
  return command;
}

export function durationOption(
  flag: string,
  description: string,
  defaultMs: number,
  leastMs = DURATION_MS_MIN,
): Option {
  return new Option(`${flag} <duration>`, description)
    .default(defaultMs, `${defaultMs / 1000}s`)
    .argParser((text) => {
      const milliseconds = parseDuration(text) ?? -1;
      if (milliseconds >= leastMs) return milliseconds;
      throw new InvalidArgumentError(`Use a duration from ${leastMs}ms to a week, such as 30s or 2m.`);
    });
}

/** Reads a boolean option. Commander alone would treat any value of its variable as true, even 0. */
export function isSwitchedOn(command: Command, name: string): boolean {
  const variable = command.options.find((option) => option.attributeName() === name)?.envVar;
  if (!variable || command.getOptionValueSource(name) !== "env") return command.getOptionValue(name) === true;
  const value = process.env[variable] ?? "";
  if (!/^(1|true|0|false|)$/i.test(value)) command.error(`error: ${variable} must be 1, true, 0 or false`);
  return /^(1|true)$/i.test(value);
}
