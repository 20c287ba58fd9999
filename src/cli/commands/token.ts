import { rm } from "node:fs/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { DNS_LABEL } from "../../model/names.js";
import { createFile, SECRET_MODE } from "../../pki/files.js";
import { dnsLabel } from "../flags.js";
import type { Terminal } from "../terminal.js";
import { examples, REPEATABLE, UsageError } from "../usage.js";
import { daysFromNow, daysOption } from "../validity.js";

/** The role agent is left out, because it needs a credential that names a node, and a static token names none. */
const ROLES = ["admin", "controller", "editor", "viewer"] as const;
const ANY = "*";

interface Flags {
  readonly policy?: string;
  readonly role?: (typeof ROLES)[number];
  readonly atespace?: string[];
  readonly days?: number;
  readonly out?: string;
  readonly e2b?: true;
}

export function addTokenCommand(program: Command, terminal: Terminal): void {
  program
    .command("token")
    .summary("Make static bearer tokens")
    .description("Make static bearer tokens. This needs no server.")
    .command("create")
    .description(
      "Make a token, and print it once: a policy holds only its hash. Without --days it never expires.",
    )
    .argument("<name>", "The token's name. The policy knows its holder as token:NAME.", dnsLabel)
    .option(
      "--policy <file>",
      "The policy to add the token to. Its comments are kept, but it is indented by two spaces. Without this flag, the lines to add are shown on standard error.",
    )
    .addOption(new Option("--role <role>", "Bind this role to the token too.").choices(ROLES))
    .option(
      "-a, --atespace <name>",
      `The atespace of an editor or a viewer, or '${ANY}' for all. ${REPEATABLE}`,
      atespaceList,
    )
    .option(
      "--e2b",
      "Make it an API key for E2B's SDK. It gets the editor role, and needs exactly one --atespace.",
    )
    .addOption(daysOption())
    .option("--out <file>", "Write the token to this new file, with mode 0600, rather than print it.")
    .addHelpText(
      "after",
      examples(
        "berth token create ci --role editor -a team-a --policy pki/policy.yaml --out ci.token",
        "berth token create agents --e2b -a team-a --policy pki/policy.yaml",
      ),
    )
    .action((name: string, flags: Flags) => createToken(name, flags, terminal));
}

async function createToken(name: string, flags: Flags, terminal: Terminal): Promise<void> {
  const { policy, e2b, role = e2b && "editor", atespace: atespaces, days, out } = flags;
  if (e2b && (atespaces?.length !== 1 || atespaces.includes(ANY)))
    throw new UsageError("--e2b needs --atespace with one name, since the SDK cannot choose among several");
  if ((role === "editor" || role === "viewer") !== (atespaces !== undefined))
    throw new UsageError("--atespace is required for --role editor or viewer, and is for no other");
  if (policy === "" || out === "") throw new UsageError("--policy and --out must not be empty");
  const { addToPolicy, newE2bKey, newToken, policyLines } = await import("../../server/auth/tokens.js");
  const token = e2b ? newE2bKey() : newToken();
  const grant = { name, role, atespaces, expires: days === undefined ? undefined : daysFromNow(days) };

  // The file comes first, so that the policy never accepts a token that nobody has.
  if (out) await createFile(out, `${token}\n`, SECRET_MODE);
  if (policy) {
    const { nameTaken, roles } = await addToPolicy(policy, token, grant).catch(async (error: unknown) => {
      if (out) await rm(out);
      throw error;
    });
    terminal.note(
      `token:${name} added to ${policy}${roles.length > 0 ? ` as ${roles.join(", ")}` : ", with no role"}`,
    );
    if (nameTaken)
      terminal.note("an earlier token has this name: both work, with the same roles, until you remove one");
  } else {
    terminal.note("# Add these entries to the lists in the server's policy:");
    for (const line of policyLines(token, grant)) terminal.note(line);
  }
  terminal.print(out ? `token written to ${out}` : token);
}

function atespaceList(text: string, earlier: string[] = []): string[] {
  const names = text.split(",").map((name) => name.trim());
  if (names.every((name) => name === ANY || DNS_LABEL.test(name))) return [...earlier, ...names];
  throw new InvalidArgumentError(`Use an atespace's name, or '${ANY}' for all.`);
}
