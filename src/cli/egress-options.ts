import { InvalidArgumentError, Option } from "commander";
import { checkRange, type EgressOptions, parseRoute } from "../agent/egress/options.js";
import { messageOf } from "../model/text.js";

export interface EgressFlags {
  readonly egressRoute?: string[];
  readonly egressPrivate?: string[];
}

/** Where an agent lets its sandboxes' connections go, besides the public internet. */
export function egressOptions(): Option[] {
  return [
    new Option(
      "--egress-route <name:port=ip:port>",
      "the address to dial for a name that an actor is allowed, such as a mirror's; may be repeated",
    ).argParser(listOf(parseRoute)),
    new Option(
      "--egress-private <ranges>",
      "private addresses or CIDR ranges, with commas between, that allowed names may resolve to",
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
