import { type Command, InvalidArgumentError } from "commander";
import { DNS_LABEL, isDnsSubdomain } from "../../model/names.js";
import { credentialsOf, serverOf, withSession } from "../session.js";
import { durationOption } from "../settings.js";
import type { Terminal } from "../terminal.js";
import { examples } from "../usage.js";

/** Long enough for a new Service's name and endpoints to spread through a cluster. */
const TIMEOUT_MS_DEFAULT = 60_000;

interface Flags {
  readonly url: URL;
  readonly pool?: readonly string[];
  readonly timeout: number;
}

export function addProbeCommand(program: Command, terminal: Terminal): void {
  const command = program
    .command("probe")
    .summary("Check that a deployment is healthy and its pools have workers")
    .description(
      "Check a deployment, as 'helm test' does: resolve the name in --url, ask /admin/healthz there as an admin, list the workers at --server, and find in each pool a registered worker that is ACTIVE.\n\n" +
        "Only lookups and connections are tried again. A bad answer fails at once.",
    )
    .requiredOption("--url <url>", "The server's HTTP port, as https://NAME:PORT. Required.", httpUrl)
    .option("--pool <namespace/name>", "A pool that must have a worker. Repeat the flag for more.", addPool)
    .addOption(
      durationOption("--timeout", "How long to keep trying, for all the steps together.", TIMEOUT_MS_DEFAULT),
    )
    .addHelpText(
      "after",
      examples(
        "berth probe --url https://berth:7481 --pool berth/general --ca ca.crt --token-file admin.token",
      ),
    );
  command.action(() =>
    withSession(command, terminal, async ({ client }) => {
      const [{ probe }, { Credentials }] = await Promise.all([
        import("../../kubernetes/probe.js"),
        import("../../client/credentials.js"),
      ]);
      const flags = command.opts<Flags>();
      await probe({
        url: flags.url,
        credentials: new Credentials(credentialsOf(command, terminal)),
        client,
        server: serverOf(command, terminal),
        pools: flags.pool ?? [],
        timeoutMs: flags.timeout,
        report: {
          passed: (line) => terminal.print(`ok: ${line}`),
          failed: (line) => terminal.fail(line),
          waiting: (line) => terminal.progress(line),
        },
      });
    }),
  );
}

function httpUrl(text: string): URL {
  if (/^https?:\/\/[^/@?#]+\/?$/.test(text) && URL.canParse(text)) return new URL(text);
  throw new InvalidArgumentError("Write https://NAME:PORT, with no path, such as https://berth:7481.");
}

function addPool(text: string, earlier: readonly string[] = []): string[] {
  const [namespace = "", name = "", ...rest] = text.split("/");
  if (DNS_LABEL.test(namespace) && isDnsSubdomain(name) && rest.length === 0) return [...earlier, text];
  throw new InvalidArgumentError("Write NAMESPACE/NAME, such as berth/general.");
}
