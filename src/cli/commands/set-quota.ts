import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { Command } from "commander";
import { type Quota, QuotaSchema } from "../../../gen/berth/v1/quota_pb.js";
import { unlessNotFound } from "../../client/errors.js";
import { compareText } from "../../model/text.js";
import { changeEach } from "../change.js";
import {
  checkQuantity,
  type CommonFlags,
  outputOption,
  parseCount,
  resourceOption,
  resourcesOf,
  type SizeFlags,
} from "../flags.js";
import { refOf } from "../kinds/kind.js";
import { quotas } from "../kinds/quotas.js";
import { tolerationOption, type TolerationTerm } from "../taints.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";

/** In place of a limit, it removes that limit. */
const UNLIMITED = "unlimited";

interface Flags extends CommonFlags, SizeFlags {
  readonly running?: string;
  readonly actors?: string;
  readonly toleration?: TolerationTerm[];
  readonly tolerations?: false;
}

export function addSetQuota(parent: Command, terminal: Terminal): void {
  const command = parent
    .command("quota")
    .description(
      `Limit what an atespace may take. What is left out stays as it is, and '${UNLIMITED}' removes a limit. Lowering one stops no actor.`,
    )
    .argument("<atespace>", "The atespace to limit.")
    .option("--running <count>", "How many of its actors may have a worker at once.", orUnlimited(parseCount))
    .option("--actors <count>", "How many actors it may have, in any state.", orUnlimited(parseCount))
    .option("--cpu <quantity>", "The cpu that its actors may book together.", orUnlimited(amountOf("cpu")))
    .option(
      "--memory <quantity>",
      "The memory that its actors may book together.",
      orUnlimited(amountOf("memory")),
    )
    .addOption(resourceOption("A count of another resource that its actors may book together"))
    .addOption(
      tolerationOption("A taint that its actors may tolerate. They may then tolerate no other.").conflicts(
        "tolerations",
      ),
    )
    .option("--no-tolerations", "Let its actors tolerate no taint.")
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples(
        "berth set quota team-a --running 20 --cpu 40 --memory 64Gi",
        "berth set quota team-a --resource nvidia.com/gpu=0 --no-tolerations",
      ),
    )
    .action((name: string, flags: Flags) => {
      const limits = [flags.running, flags.actors, resourcesOf(flags), flags.toleration];
      if (limits.every((limit) => limit === undefined) && flags.tolerations !== false)
        throw new UsageError("say what to limit, such as --running 20.");
      return changeEach(command, terminal, quotas, [{ name }], async (client) => {
        const metadata = refOf(quotas, name);
        const before =
          (await unlessNotFound(quotas.get(client, metadata))) ?? create(QuotaSchema, { metadata });
        return {
          object: (await client.quotas.setQuota({ quota: changed(before, flags) })).quota,
          summary: "set",
        };
      });
    });
}

function changed(before: Quota, flags: Flags): MessageInitShape<typeof QuotaSchema> {
  const count = (given: string | undefined, now: number | undefined): number | undefined =>
    given === UNLIMITED ? undefined : given === undefined ? now : Number(given);
  const given = resourcesOf(flags)?.limits ?? [];
  const kept = before.resources?.limits.filter(({ name }) => !given.some((each) => each.name === name)) ?? [];
  const limits = [...kept, ...given.filter(({ quantity }) => quantity !== UNLIMITED)];
  const tolerations = flags.tolerations === false ? [] : flags.toleration;
  return {
    metadata: before.metadata,
    running: count(flags.running, before.running),
    actors: count(flags.actors, before.actors),
    resources: limits.length > 0 ? { limits: limits.sort((a, b) => compareText(a.name, b.name)) } : undefined,
    allowed: tolerations ? { tolerations } : before.allowed,
  };
}

function orUnlimited(check: (text: string) => unknown): (text: string) => string {
  return (text) => {
    if (text !== UNLIMITED) check(text);
    return text;
  };
}

function amountOf(resource: "cpu" | "memory"): (text: string) => unknown {
  return (text) => text === "0" || checkQuantity(resource, text);
}
