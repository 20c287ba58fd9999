import type { SealedSecret } from "../../../gen/berth/store/v1/store_pb.js";
import { metadataOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { requireAtespace } from "../atespaces/atespaces.js";
import type { Ledger } from "../ledger.js";
import { findGuarded, type Guard, insert, save } from "../objects.js";
import { SECRETS } from "./tables.js";

/** Every server holds them all in memory. */
const SECRETS_PER_ATESPACE_MAX = 1000;

export function createSecret(ledger: Ledger, secret: SealedSecret): SealedSecret {
  const { atespace } = metadataOf(secret);
  requireAtespace(ledger, atespace);
  if (ledger.count(SECRETS, atespace) >= SECRETS_PER_ATESPACE_MAX)
    throw new Refusal(
      "LIMIT_EXCEEDED",
      `atespace ${atespace} has ${SECRETS_PER_ATESPACE_MAX} secrets; delete some first`,
    );
  return insert(ledger, SECRETS, secret);
}

export function replaceSecret(ledger: Ledger, secret: SealedSecret): SealedSecret {
  const ref = metadataOf(secret);
  return save(ledger, SECRETS, { ...secret, metadata: findGuarded(ledger, SECRETS, ref, ref).metadata });
}

export function deleteSecret(ledger: Ledger, ref: Ref, guard: Guard | undefined): SealedSecret {
  const secret = findGuarded(ledger, SECRETS, ref, guard);
  ledger.remove(SECRETS, secret);
  return secret;
}
