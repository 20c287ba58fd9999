import { create } from "@bufbuild/protobuf";
import { Option } from "commander";
import { type Secret, SecretSchema } from "../../../gen/berth/v1/secret_pb.js";
import { listPages } from "../../client/pages.js";
import type { Ref } from "../../model/refs.js";
import { messageOf } from "../../model/text.js";
import { readText } from "../manifest/text.js";
import type { Terminal } from "../terminal.js";
import { REPEATABLE, UsageError } from "../usage.js";
import type { Kind } from "./kind.js";

export interface SecretFlags {
  readonly host?: string[];
  readonly fromFile?: string;
}

export const secrets: Kind<Secret> = {
  name: "secret",
  plural: "secrets",
  scoped: true,
  schema: SecretSchema,
  listKey: "secrets",
  columns: [{ title: "HOSTS", cell: ({ hostnames }) => hostnames.join(",") }],
  get: (client, secret) => client.secrets.getSecret({ secret }).then(secretIn),
  async *list(client, atespace) {
    for await (const page of listPages(client.secrets.listSecrets, { atespace })) yield page.secrets;
  },
  create: (client, secret) => client.secrets.createSecret({ secret }).then(secretIn),
  delete: (client, secret) => client.secrets.deleteSecret({ secret }).then(secretIn),
};

/** No flag takes the value itself, since other users of the machine can read a command line. */
export function secretOptions(): Option[] {
  return [
    new Option(
      "--host <name>",
      `A host that the secret may be sent to, such as api.example.com. At least one is required. ${REPEATABLE}`,
    ).argParser((text, earlier: string[] | undefined) => [
      ...(earlier ?? []),
      ...text.split(",").map((name) => name.trim().toLowerCase()),
    ]),
    new Option(
      "--from-file <file>",
      "The file that holds the secret's value. Without this flag, standard input is read.",
    ),
  ];
}

export async function secretFrom(
  terminal: Terminal,
  metadata: Ref,
  { host, fromFile = "-" }: SecretFlags,
): Promise<Secret> {
  if (!host) throw new UsageError("give --host, for each host that it may be sent to.");
  const source = fromFile === "-" ? "standard input" : fromFile;
  const text = await readText(fromFile, terminal.streams.stdin).catch((error: unknown) => {
    throw new Error(`cannot read ${source}: ${messageOf(error)}`, { cause: error });
  });
  const value = text.trim();
  if (!value) throw new Error(`${source} is empty, and must hold the secret's value`);
  return create(SecretSchema, { metadata, hostnames: host, value });
}

function secretIn({ secret }: { secret?: Secret }): Secret {
  if (!secret) throw new Error("the server's answer holds no secret");
  return secret;
}
