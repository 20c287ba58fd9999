import { create } from "@bufbuild/protobuf";
import type { EgressRule } from "../../gen/ateapi/egress_pb.js";
import { type SealedSecret, SealedSecretSchema } from "../../gen/berth/store/v1/store_pb.js";
import { type Egress, EgressSchema } from "../../gen/berth/v1/agent_pb.js";
import type { Secret } from "../../gen/berth/v1/secret_pb.js";
import { SECRETS } from "../domain/egress/tables.js";
import type { View } from "../ledger/memory.js";
import { SECRET_URI_PREFIX, secretsNamedBy } from "../model/egress.js";
import { metadataOf, pathOf } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import type { SecretKeys } from "../pki/sealing.js";

// A value is sealed before it reaches the ledger, and opened only on its way to an agent.

export function seal(keys: SecretKeys | undefined, secret: Secret): SealedSecret {
  if (!keys)
    throw new Refusal(
      "NO_SECRET_KEY",
      "the server has no key to encrypt secrets with; start it with --secret-key FILE",
    );
  const { metadata, hostnames, value } = secret;
  return create(SealedSecretSchema, { metadata, hostnames, sealed: keys.seal(value, contextOf(secret)) });
}

/** An actor's rules with the secrets that they name, as its agent needs them. */
export function egressFor(
  view: View,
  keys: SecretKeys | undefined,
  atespace: string,
  rules: EgressRule[],
): Egress {
  const secrets = secretsNamedBy(rules).map((name) => {
    const credentialUri = SECRET_URI_PREFIX + name;
    const secret = view.get(SECRETS, { scope: atespace, name });
    if (!secret) return { credentialUri, error: `secret ${name} does not exist` };
    const value = keys?.open(secret.sealed, contextOf(secret));
    if (value === undefined)
      return { credentialUri, error: `secret ${name} is not encrypted under the server's --secret-key` };
    return { credentialUri, hostnames: secret.hostnames, value };
  });
  return create(EgressSchema, { rules, secrets });
}

/** So that whoever can write to the database still cannot send a value to another host or tenant. */
function contextOf(secret: Pick<Secret, "metadata" | "hostnames">): string {
  return [pathOf(metadataOf(secret)), ...secret.hostnames].join(" ");
}
