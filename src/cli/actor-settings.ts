import type { MessageInitShape } from "@bufbuild/protobuf";
import { InvalidArgumentError, Option } from "commander";
import type { ActorSettingsSchema } from "../../gen/berth/v1/settings_pb.js";
import { parseDuration } from "../model/duration.js";
import type { Labels } from "../model/labels.js";
import { LIFETIME_SECONDS_MAX } from "../model/limits.js";
import { labelsOption } from "./flags.js";
import { REPEATABLE } from "./usage.js";

// The flags that give an actor its labels, variables, timers and public ports.

export interface Variable {
  readonly name: string;
  readonly value: string;
}

export interface TimerFlags {
  readonly idleSuspend?: number;
  readonly ttl?: number;
}

export interface SettingFlags extends TimerFlags {
  readonly label?: Labels;
  readonly env?: Variable[];
  readonly publicPort?: number[];
}

export function settingOptions(): Option[] {
  return [
    labelsOption("--label", "A label, by which 'berth get actors -l' selects it."),
    envOption("An environment variable for its programs."),
    ...timerOptions("the actor"),
    portsOption("--public-port", "A port that anyone may reach through a gateway, without credentials."),
  ];
}

export function settingsOf(flags: SettingFlags): Pick<
  MessageInitShape<typeof ActorSettingsSchema>,
  "labels" | "idleSuspendSeconds" | "ttlSeconds" | "publicPorts"
> & {
  env?: Variable[];
} {
  return { labels: flags.label, env: flags.env, publicPorts: flags.publicPort, ...timersOf(flags) };
}

export function timerOptions(subject: string): Option[] {
  return [
    new Option(
      "--idle-suspend <duration>",
      `Suspend ${subject} after this long with no connection, such as 5m. 0 means never.`,
    ),
    new Option("--ttl <duration>", `Delete ${subject} after this long, such as 30d. 0 means never.`),
  ].map((option) => option.argParser(wholeSeconds));
}

export function timersOf({ idleSuspend, ttl }: TimerFlags): {
  idleSuspendSeconds?: number;
  ttlSeconds?: number;
} {
  return { idleSuspendSeconds: idleSuspend, ttlSeconds: ttl };
}

/** One variable for each flag, since a value may hold commas. */
export function envOption(description: string): Option {
  return new Option(
    "--env <name=value>",
    `${description} A bare name takes its value from this shell. Repeat the flag for more.`,
  ).argParser((text, earlier: Variable[] | undefined) => {
    const [, name = "", value = process.env[name]] = /^([^=]+)(?:=(.*))?$/s.exec(text) ?? [];
    if (!name) throw new InvalidArgumentError("Write NAME=VALUE.");
    if (value === undefined) throw new InvalidArgumentError(`${name} is not set here: write ${name}=VALUE.`);
    if (earlier?.some((each) => each.name === name))
      throw new InvalidArgumentError(`Give ${name} only once.`);
    return [...(earlier ?? []), { name, value }];
  });
}

export function portsOption(flag: string, description: string): Option {
  return new Option(`${flag} <port>`, `${description} ${REPEATABLE}`).argParser(
    (text, earlier: number[] | undefined) => [...(earlier ?? []), ...text.split(",").map(portNumber)],
  );
}

export function portNumber(text: string): number {
  const port = /^\d{1,5}$/.test(text.trim()) ? Number(text) : 0;
  if (port < 1 || port > 65535) throw new InvalidArgumentError("Write a port from 1 to 65535.");
  return port;
}

export function wholeSeconds(text: string): number {
  const seconds = (parseDuration(text, 1000 * LIFETIME_SECONDS_MAX) ?? NaN) / 1000;
  if (Number.isInteger(seconds)) return seconds;
  throw new InvalidArgumentError("Write whole seconds, up to ten years, such as 90s, 15m or 30d.");
}
