import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import {
  type CredentialHeader,
  CredentialHeaderSchema,
  type EgressRule,
} from "../../../gen/ateapi/egress_pb.js";
import type { BerthClient } from "../../client/client.js";
import {
  allowancesFor,
  type Destination,
  withAllowances,
  withoutDestinations,
} from "../../model/egress-edits.js";
import { EgressRules, patternsFor, SECRET_URI_PREFIX } from "../../model/egress.js";
import type { Ref } from "../../model/refs.js";
import { addDestinations } from "../egress.js";
import { atespaceOption, type CommonFlags, kindArgument } from "../flags.js";
import { actors } from "../kinds/actors.js";
import { type Kind, refOf } from "../kinds/kind.js";
import { secrets } from "../kinds/secrets.js";
import { retryOnConflict } from "../retry.js";
import { withSession } from "../session.js";
import type { Terminal } from "../terminal.js";
import { examples, UsageError } from "../usage.js";

interface AllowFlags extends CommonFlags {
  readonly secret?: string;
  readonly header?: string;
  readonly prefix?: string;
}

export function addAllowCommands(program: Command, terminal: Terminal): void {
  const addVerb = (verb: string): Command =>
    program
      .command(verb)
      .addArgument(kindArgument(actors))
      .argument("<name>", "The actor's name.")
      .addOption(atespaceOption());

  addVerb("allow")
    .summary("Let an actor connect to some hosts")
    .description(
      "Let an actor connect to some hosts. The change holds at once. A host with no port means ports 80 and 443, and HOST:* means every port.",
    )
    .argument(
      "<host[:port]...>",
      "The hosts, such as pypi.org, *.github.com or github.com:22.",
      addDestinations,
    )
    .option("--secret <name>", "Put this secret into the actor's HTTPS requests to these hosts.")
    .option(
      "--header <name>",
      "With --secret: the header whose value the secret replaces. By default Authorization.",
    )
    .option(
      "--prefix <text>",
      "With --secret: the text that goes before it. By default 'Bearer ' for Authorization, and otherwise none.",
    )
    .addHelpText(
      "after",
      examples(
        "berth allow actor a1 pypi.org files.pythonhosted.org",
        "berth allow actor a1 api.example.com --secret api-key",
      ),
    )
    .action((kind: Kind, name: string, destinations: Destination[], flags: AllowFlags, command: Command) => {
      const [actor, headers] = [refOf(kind, name, flags.atespace), headersOf(flags)];
      const added = destinations.flatMap((each) => allowancesFor(each, headers));
      return withSession(command, terminal, async ({ client }) => {
        if (flags.secret) await checkSecret(client, { ...actor, name: flags.secret }, destinations);
        const lacksAuthority = flags.secret && (await startedWithoutAuthority(client, actor));
        await editRules(client, actor, (rules) => withAllowances(rules, added));
        if (lacksAuthority)
          terminal.note(
            `actor ${name} is not interactive and started with no rules, so its programs will reject the worker's certificates until its next cold start`,
          );
        terminal.print(`actor ${name} may reach ${added.map(formatDestination).join(", ")}`);
      });
    });

  addVerb("deny")
    .summary("Take back what an actor was allowed to connect to")
    .description(
      "Take back what an actor was allowed to connect to, and close those connections. A host with no port means every port.",
    )
    .argument("[host[:port]...]", "The hosts, written as they were allowed.", addDestinations)
    .option("--all", "Take back everything, including what its template allows.")
    .addHelpText("after", examples("berth deny actor a1 pypi.org", "berth deny actor a1 --all"))
    .action(
      (
        kind: Kind,
        name: string,
        destinations: Destination[],
        flags: CommonFlags & { all?: true },
        command: Command,
      ) => {
        if (Boolean(flags.all) === destinations.length > 0) throw new UsageError("give hosts, or --all.");
        return withSession(command, terminal, async ({ client }) => {
          await editRules(client, refOf(kind, name, flags.atespace), (rules) =>
            flags.all ? [] : deny(rules, destinations),
          );
          const denied = flags.all ? "anything" : destinations.map(formatDestination).join(", ");
          terminal.print(`actor ${name} may not reach ${denied}`);
        });
      },
    );
}

function formatDestination({ hostname, port }: Destination): string {
  return port === undefined ? hostname : `${hostname}:${port === "all" ? "*" : port}`;
}

/** Rules only allow, so a name that a wider rule still covers cannot be denied. Nothing is changed then. */
function deny(rules: readonly EgressRule[], destinations: readonly Destination[]): EgressRule[] {
  const left = withoutDestinations(rules, destinations);
  const allowed = new EgressRules(left);
  for (const { hostname, port } of destinations) {
    const ports =
      typeof port === "number"
        ? [port]
        : allowed.portsOf(hostname).map((each) => (each === "all" ? 0 : each));
    const wider = ports.map((each) => allowed.match(hostname, each)).find(Boolean);
    if (wider)
      throw new Error(`${hostname} would still be allowed by ${formatDestination(wider)}; deny that too`);
  }
  return left;
}

/** An actor's first policy starts from its template's rules. */
async function editRules(
  client: BerthClient,
  ref: Ref,
  edit: (rules: EgressRule[]) => EgressRule[],
): Promise<void> {
  const { control } = client;
  await retryOnConflict(["STALE_VERSION", "ALREADY_EXISTS"], async () => {
    const { status, actorTemplate } = await actors.get(client, ref);
    const policy = status?.egressPolicy;
    const rules = edit(policy?.rules ?? (await control.getActorTemplate({ actorTemplate })).egressRules);
    const request = { actor: ref, egressPolicy: { metadata: policy?.metadata, rules } };
    await (policy ? control.updateActorEgressPolicy(request) : control.createActorEgressPolicy(request));
  });
}

/** A sandbox that is not interactive learns of the egress authority only at a cold start with rules. */
async function startedWithoutAuthority(client: BerthClient, ref: Ref): Promise<boolean> {
  const { status, actorTemplate } = await actors.get(client, ref);
  const template = await client.control.getActorTemplate({ actorTemplate });
  const hasRules = (status?.egressPolicy?.rules ?? template.egressRules).length > 0;
  const hasMemory = status?.snapshots.some(({ fidelity }) => fidelity === SnapshotFidelity.MEMORY) ?? false;
  return !template.interactive && !hasRules && (hasMemory || status?.workerAssignment !== undefined);
}

function headersOf({ secret, header, prefix }: AllowFlags): CredentialHeader[] {
  if (secret === undefined) {
    if ((header ?? prefix) !== undefined) throw new UsageError("--header and --prefix go with --secret.");
    return [];
  }
  const name = header ?? "Authorization";
  const usual = name.toLowerCase() === "authorization" ? "Bearer " : "";
  return [
    create(CredentialHeaderSchema, {
      header: name,
      prefix: prefix ?? usual,
      credentialUri: SECRET_URI_PREFIX + secret,
    }),
  ];
}

/** Refuses a host that the secret may not go to. Otherwise the mistake would show only when the worker refused a request. */
async function checkSecret(
  client: BerthClient,
  ref: Ref,
  destinations: readonly Destination[],
): Promise<void> {
  const { hostnames } = await secrets.get(client, ref);
  const unlisted = destinations.find(
    ({ hostname }) => !patternsFor(hostname).some((each) => hostnames.includes(each)),
  );
  if (unlisted)
    throw new Error(
      `secret ${ref.name} may go only to ${hostnames.join(", ")}, and not to ${unlisted.hostname}`,
    );
}
