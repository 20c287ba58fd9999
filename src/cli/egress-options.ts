import { InvalidArgumentError, Option } from "commander";
import { checkRange, type EgressOptions, parseRoute } from "../agent/egress/options.js";
import { messageOf } from "../model/text.js";
import { REPEATABLE } from "./usage.js";

export interface EgressFlags {
  readonly egressRoute?: string[];
  readonly egressPrivate?: string[];
}

/** Where an agent lets its sandboxes' connections go, besides the public internet. */
export function egressOptions(): Option[] {
  return [
    new Option(
      "--egress-route <name:port=ip:port>",
      `The address to dial for a name that an actor is allowed, such as a mirror's. ${REPEATABLE}`,
    ).argParser(listOf(parseRoute)),
    new Option(
      "--egress-private <ranges>",
      `Private addresses or CIDR ranges that allowed names may resolve to. ${REPEATABLE}`,
    ).argParser(listOf(checkRange)),
  ];
}

export function egressSettings({ egressRoute, egressPrivate }: EgressFlags): EgressOptions {
  return { egressRoutes: egressRoute, egressPrivateRanges: egressPrivate };
}

function listOf(check: (item: string) => unknown): (text: string, earlier?: string[]) => string[] {
  return (text, earlier = []) => {
    const items = text.split(",").map((item) => item.trim());
    try {
      for (const item of items) check(item);
    } catch (error) {
      throw new InvalidArgumentError(`${messageOf(error).replace(/^a/, "A")}.`);
    }
    return [...earlier, ...items];
  };
}
