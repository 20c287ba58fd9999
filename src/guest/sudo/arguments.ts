import { parseArgs } from "node:util";
import { invalid } from "../errors.js";

/** Those from `set-home` on concern only passwords and HOME, which is always set. */
const OPTIONS = {
  user: { type: "string", short: "u" },
  group: { type: "string", short: "g" },
  "preserve-env": { type: "boolean", short: "E" },
  login: { type: "boolean", short: "i" },
  shell: { type: "boolean", short: "s" },
  validate: { type: "boolean", short: "v" },
  "reset-timestamp": { type: "boolean", short: "k" },
  "set-home": { type: "boolean", short: "H" },
  "non-interactive": { type: "boolean", short: "n" },
  stdin: { type: "boolean", short: "S" },
  prompt: { type: "string", short: "p" },
} as const;

const USAGE = "usage: sudo [-EHiknSsv] [-u USER] [-g GROUP] [NAME=VALUE...] COMMAND...";

export interface SudoArguments {
  /** As `NAME` or `NAME:GROUP`. */
  readonly user: string;
  readonly keepsVariables: boolean;
  readonly login: boolean;
  readonly variables: Record<string, string>;
  /** Empty if there is nothing to run. */
  readonly command: string[];
}

/** `shell` is the program for `-s` and `-i`. */
export function parseSudoArguments(args: string[], shell: string): SudoArguments {
  // The first word that is no option begins the command, whose own options are not sudo's.
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const start = tokens.find(({ kind }) => kind === "positional")?.index ?? args.length;
  let values;
  try {
    ({ values } = parseArgs({ args: args.slice(0, start), options: OPTIONS }));
  } catch (error) {
    throw invalid(`${(error as Error).message}\n${USAGE}`);
  }
  const words = args.slice(start);
  const variables: Record<string, string> = {};
  for (let pair; (pair = /^(\w+)=(.*)$/s.exec(words[0] ?? "")); words.shift())
    variables[pair[1] ?? ""] = pair[2] ?? "";

  const { user = "root", group, login = false } = values;
  // As in the real sudo, the shell is left to expand variables, and nothing else.
  const line = words
    .map((word) => word.replace(/[^\w$\n-]/gu, "\\$&").replaceAll("\n", "'\n'") || "''")
    .join(" ");
  const command =
    login || values.shell ? [shell, ...(login ? ["-l"] : []), ...(line ? ["-c", line] : [])] : words;
  if (command.length === 0 && !values.validate && !values["reset-timestamp"]) throw invalid(USAGE);
  return {
    user: (group ? [user, group] : [user]).map((name) => name.replace(/^#/, "")).join(":"),
    keepsVariables: values["preserve-env"] ?? false,
    login,
    variables,
    command,
  };
}
