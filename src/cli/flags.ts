import { Argument, InvalidArgumentError, Option } from "commander";
import type { Labels } from "../model/labels.js";
import { DEFAULT_ATESPACE, DNS_LABEL } from "../model/names.js";
import { parseQuantity, toUnits, unitAdvice } from "../model/quantity.js";
import { parseAddress } from "../network/address.js";
import type { Kind } from "./kinds/kind.js";
import { oneOf, REPEATABLE } from "./usage.js";

/** The API's counts are int32. */
const COUNT_MAX = 2 ** 31 - 1;

const SAMPLE_QUANTITIES = { cpu: "500m or 4", memory: "512Mi or 8Gi" };

const FORMATS = ["table", "wide", "json", "yaml"] as const;
export type Format = (typeof FORMATS)[number];

export interface CommonFlags {
  readonly atespace?: string;
  readonly output?: Format;
}

export interface SizeFlags {
  readonly cpu?: string;
  readonly memory?: string;
  readonly resource?: Labels;
}

/** The KIND of `berth VERB KIND`, singular or plural. */
export function kindArgument(...kinds: Kind[]): Argument {
  const choices = oneOf(kinds.map(({ name }) => name));
  return new Argument("<kind>", `The kind of object: ${choices}.`).argParser((word) => {
    const kind = kinds.find(({ name, plural }) => [name, plural].includes(word.toLowerCase()));
    if (!kind) throw new InvalidArgumentError(`Use ${choices}.`);
    return kind;
  });
}

export function atespaceOption(): Option {
  return new Option(
    "-a, --atespace <name>",
    `The atespace to work in. Without this flag it is '${DEFAULT_ATESPACE}'.`,
  ).argParser(nonEmpty);
}

export function fileOption(description: string): Option {
  return new Option(
    "-f, --file <file>",
    `${description} Give - for standard input. Repeat the flag for more.`,
  ).argParser((file, earlier: string[] | undefined) => [...(earlier ?? []), file]);
}

/** A name, with its atespace only if that was given. */
export interface PartialRef {
  readonly atespace?: string;
  readonly name: string;
}

export function parsePath(text: string): PartialRef {
  const [, atespace, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError("Write NAME or ATESPACE/NAME.");
  return atespace ? { atespace, name } : { name };
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "How to print the result. Scripts should use json.").choices(
    FORMATS,
  );
}

export function coldStartOption(): Option {
  return new Option(
    "--allow-cold-start",
    "If no worker can restore the snapshot's memory, start the actor from its volumes alone.",
  );
}

export function classOption(description: string): Option {
  return new Option("--sandbox-class <class>", description).argParser(nonEmpty);
}

/** `k=v`, repeated or separated by commas. */
export function labelsOption(flag: string, description: string): Option {
  return new Option(`${flag} <key=value>`, `${description} ${REPEATABLE}`).argParser(
    (text, earlier: Labels | undefined) => {
      const labels = new Map(Object.entries(earlier ?? {}));
      for (const pair of text.split(",")) {
        const [, key, value = ""] = /^([^=!]+)=([^=]*)$/.exec(pair.trim()) ?? [];
        if (key === undefined) throw new InvalidArgumentError("Write KEY=VALUE, such as zone=a.");
        if (labels.has(key)) throw new InvalidArgumentError(`Give ${key} only once.`);
        labels.set(key, value);
      }
      return Object.fromEntries(labels);
    },
  );
}

export function quantityOption(
  resource: "cpu" | "memory",
  description: string,
  flag: string = resource,
): Option {
  return new Option(
    `--${flag} <quantity>`,
    `${description}, such as ${SAMPLE_QUANTITIES[resource]}.`,
  ).argParser((text) => checkQuantity(resource, text));
}

export function checkQuantity(resource: "cpu" | "memory", text: string): string {
  if (!parseQuantity(text))
    throw new InvalidArgumentError(`Write a quantity above zero, such as ${SAMPLE_QUANTITIES[resource]}.`);
  const advice = unitAdvice(resource, text);
  if (advice) throw new InvalidArgumentError(`${advice}.`);
  return text;
}

/** Reads an amount of disk as bytes. */
export function diskBytes(text: string): number {
  const amount = parseQuantity(text);
  const advice = amount === undefined ? "Write a size, such as 20Gi, or 0" : unitAdvice("memory", text);
  if (advice) throw new InvalidArgumentError(`${advice}.`);
  return Math.min(Math.floor(toUnits(amount ?? 0n)), Number.MAX_SAFE_INTEGER);
}

/** The server says what is wrong with a name or a count. */
export function resourceOption(description: string): Option {
  return labelsOption("--resource", `${description}, such as nvidia.com/gpu=1.`);
}

/** The upper limit is left to the server, whose refusal states it. */
export function poolSizeOption(description: string): Option {
  return new Option("--size <count>", description).argParser((text) => {
    if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Write a whole number, such as 10.");
    return Number(text);
  });
}

export function parseCount(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > COUNT_MAX) {
    throw new InvalidArgumentError(`Write a whole number from 0 to ${COUNT_MAX}.`);
  }
  return Number(text);
}

/** `--cpu`, `--memory` and `--resource` as the API's `Resources`. */
export function resourcesOf({
  cpu,
  memory,
  resource = {},
}: SizeFlags): { limits: { name: string; quantity: string }[] } | undefined {
  const limits = [...Object.entries({ cpu, memory }), ...Object.entries(resource)].flatMap(
    ([name, quantity]) => (quantity === undefined ? [] : [{ name, quantity }]),
  );
  return limits.length > 0 ? { limits } : undefined;
}

/** An empty value is most often an unset shell variable, and the API would read it as "all". */
export function nonEmpty(text: string): string {
  if (text === "") throw new InvalidArgumentError("Give a name.");
  return text;
}

export function dnsLabel(text: string): string {
  if (DNS_LABEL.test(text)) return text;
  throw new InvalidArgumentError("Use at most 63 lower-case letters, digits and inner hyphens.");
}

export function directoryPath(text: string): string {
  if (text === "") throw new InvalidArgumentError("Give a directory.");
  return text;
}

export function listenAddress(text: string): string {
  try {
    parseAddress(text);
    return text;
  } catch {
    throw new InvalidArgumentError("Use HOST:PORT, such as 127.0.0.1:7480 or [::1]:7480.");
  }
}
