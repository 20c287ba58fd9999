import type { Command } from "commander";
import { TagScope } from "../../../gen/ateapi/tag_pb.js";
import { changeCommand, changeEach } from "../change.js";
import type { CommonFlags } from "../flags.js";
import { type Kind, refsOf } from "../kinds/kind.js";
import { tags } from "../kinds/tags.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

export function addPublishCommands(program: Command, terminal: Terminal): void {
  const verbs = [
    [
      "publish",
      TagScope.PUBLISHED,
      "Let every atespace make actors from a tag, and so read its files and its memory.",
    ],
    [
      "unpublish",
      TagScope.ATESPACE,
      "Keep a tag to its own atespace again. The actors that were made from it stay.",
    ],
  ] as const;
  for (const [verb, scope, description] of verbs) {
    changeCommand(program, verb, tags)
      .description(description)
      .addHelpText("after", examples(`berth ${verb} tag base`))
      .action((kind: Kind, names: string[], flags: CommonFlags, command: Command) =>
        changeEach(command, terminal, kind, refsOf(kind, names, flags.atespace), async (client, ref) => ({
          object: await client.control.updateTag({ tag: { ...(await tags.get(client, ref)), scope } }),
          summary: `${verb}ed`,
        })),
      );
  }
}
