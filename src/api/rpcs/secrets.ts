import { z } from "zod";
import type { SealedSecret } from "../../../gen/berth/store/v1/store_pb.js";
import { type Secret, SecretService } from "../../../gen/berth/v1/secret_pb.js";
import { seal } from "../../control/secrets.js";
import { createSecret, deleteSecret, replaceSecret } from "../../domain/egress/secrets.js";
import { SECRETS } from "../../domain/egress/tables.js";
import { command, type Ledger } from "../../domain/ledger.js";
import type { Ref } from "../../model/refs.js";
import { itsAtespace, reads, writes } from "../access.js";
import { visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { deleteOptions, optionalDnsLabel, scopedRef } from "../validation/common.js";
import { secretSpec } from "../validation/egress.js";

type Shown = Pick<Secret, "metadata" | "hostnames">;

const itsSecret = ({ secret }: { secret?: Ref }): Ref | undefined => secret;

export function secretEndpoints({
  writer,
  queries,
  secretKeys,
}: Uses<"writer" | "queries" | "secretKeys">): Endpoint[] {
  const { method } = SecretService;
  const [named, whole] = [z.object({ secret: scopedRef }), z.object({ secret: secretSpec })];
  const writesSpec = writes<{ secret?: Secret }>(["editor"], ({ secret }) => secret?.metadata);
  const change = async (
    name: string,
    decide: (ledger: Ledger) => SealedSecret,
  ): Promise<{ secret: Shown }> => ({
    secret: withoutValue(await writer.run(command(name, [], decide))),
  });
  return [
    unary(method.createSecret, writesSpec, whole, ({ secret }) => {
      const sealed = seal(secretKeys, secret);
      return change("create secret", (ledger) => createSecret(ledger, sealed));
    }),
    unary(method.getSecret, reads(["viewer"], itsSecret), named, async ({ secret }) => ({
      secret: withoutValue(await lookUp(queries, SECRETS, secret)),
    })),
    unary(
      method.listSecrets,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: optionalDnsLabel, options: listOptions }),
      async ({ atespace, options }, { caller }) => {
        const page = await listPage(queries, SECRETS, atespace, options, visibleAtespaces(caller));
        return { secrets: page.records.map(withoutValue), nextPageToken: page.nextPageToken };
      },
    ),
    unary(method.replaceSecret, writesSpec, whole, ({ secret }) => {
      const sealed = seal(secretKeys, secret);
      return change("replace secret", (ledger) => replaceSecret(ledger, sealed));
    }),
    unary(
      method.deleteSecret,
      writes(["editor"], itsSecret),
      named.extend({ options: deleteOptions }),
      ({ secret, options }) => change("delete secret", (ledger) => deleteSecret(ledger, secret, options)),
    ),
  ];
}

function withoutValue({ metadata, hostnames }: SealedSecret): Shown {
  return { metadata, hostnames };
}
