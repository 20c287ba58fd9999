import { isIP } from "node:net";
import { Argument, type Command, InvalidArgumentError, Option } from "commander";
import { isDnsSubdomain } from "../../model/names.js";
import type { CertificateRequest } from "../../pki/directory.js";
import { directoryPath } from "../flags.js";
import type { Terminal } from "../terminal.js";
import { examples, REPEATABLE, UsageError } from "../usage.js";
import { daysFromNow, daysOption } from "../validity.js";

const AUTHORITY_DAYS_DEFAULT = 3650;
const CERTIFICATE_DAYS_DEFAULT = 365;
const NAME_RULE = "lower-case letters, digits, and inner hyphens and dots";

interface Flags {
  readonly dir: string;
  readonly days: number;
}

export function addPkiCommand(program: Command, terminal: Terminal): void {
  const pki = program
    .command("pki")
    .summary("Make an authority, and issue certificates from it")
    .description(
      "Make an authority, and issue certificates from it. These commands need no server. Keys are written with mode 0600.",
    );

  pki
    .command("init")
    .description(
      "Make an authority and a starter policy: ca.crt, ca.key and policy.yaml. No file is overwritten.",
    )
    .addOption(directoryOption())
    .option(
      "--domain <name>",
      "The DOMAIN of identities such as spiffe://DOMAIN/node/n1.",
      domainName,
      "berth",
    )
    .addOption(daysOption().default(AUTHORITY_DAYS_DEFAULT))
    .addHelpText("after", examples("berth pki init --dir pki"))
    .action(async ({ dir, domain, days }: Flags & { domain: string }) => {
      const { initDirectory } = await import("../../pki/directory.js");
      const notAfter = daysFromNow(days);
      const paths = await initDirectory(dir, domain, notAfter);
      terminal.print(`authority for spiffe://${domain} created, ${until(notAfter)}: ${paths.join(", ")}`);
    });

  pki
    .command("issue")
    .description(
      "Issue or renew a certificate, as KIND-NAME.crt and KIND-NAME.key. It lasts no longer than the authority. A renewal keeps the key, and needs no restart.\n\nA server's certificate is for NAME, each --host, localhost and 127.0.0.1.",
    )
    .addArgument(new Argument("<kind>", "Whom the certificate is for.").choices(["server", "node", "user"]))
    .argument("<name>", "A server's host name or address, a node's name, or a user's.")
    .addOption(directoryOption())
    .option(
      "--host <name>",
      `A further host name or address of a server. A renewal without this flag keeps the earlier ones. ${REPEATABLE}`,
      hostList,
    )
    .addOption(daysOption().default(CERTIFICATE_DAYS_DEFAULT))
    .addHelpText(
      "after",
      examples(
        "berth pki issue server berth.internal --host 10.0.0.5 --dir pki",
        "berth pki issue node n1 --dir pki",
        "berth pki issue user admin --days 30 --dir pki",
      ),
    )
    .action(async (kind: CertificateRequest["kind"], name: string, flags: Flags & { host?: string[] }) => {
      const { dir, days, host: hosts = [] } = flags;
      if (!isDnsSubdomain(name) && !(kind === "server" && isAddress(name)))
        throw new UsageError(`'${name}' cannot name a ${kind}; use ${NAME_RULE}`);
      if (kind !== "server" && hosts.length > 0) throw new UsageError("--host is for a server only");
      const { issueInDirectory } = await import("../../pki/directory.js");
      const issued = await issueInDirectory(dir, { kind, name, hosts, notAfter: daysFromNow(days) });
      terminal.print(
        `certificate for ${issued.names.join(", ")} ${issued.renewed ? "renewed" : "issued"}, ${until(issued.notAfter)}: ${issued.certPath}, ${issued.keyPath}`,
      );
    });
}

function until(end: Date): string {
  return `valid until ${end.toISOString().slice(0, "YYYY-MM-DD".length)}`;
}

function directoryOption(): Option {
  return new Option("--dir <directory>", "Where the authority and what it issues are kept. Required.")
    .makeOptionMandatory()
    .argParser(directoryPath);
}

function domainName(text: string): string {
  if (isDnsSubdomain(text)) return text;
  throw new InvalidArgumentError(`Use ${NAME_RULE}, such as example.com.`);
}

function hostList(text: string, earlier: string[] = []): string[] {
  const hosts = text.split(",").map((host) => host.trim().toLowerCase());
  if (hosts.every((host) => isAddress(host) || isDnsSubdomain(host.replace(/^\*\./, ""))))
    return [...earlier, ...hosts];
  throw new InvalidArgumentError("Use a host name or an IP address, with no port.");
}

/** A certificate cannot hold an IPv6 zone, as in `fe80::1%eth0`. */
function isAddress(text: string): boolean {
  return isIP(text) !== 0 && !text.includes("%");
}
