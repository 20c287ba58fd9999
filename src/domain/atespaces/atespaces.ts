import { create } from "@bufbuild/protobuf";
import { type Atespace, AtespaceSchema } from "../../../gen/ateapi/atespace_pb.js";
import { type Ref, unscoped } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { Ledger } from "../ledger.js";
import { findGuarded, type Guard, insert, removeIfThere } from "../objects.js";
import { TEMPLATES } from "../templates/tables.js";
import { POOLS } from "../warm-pools/tables.js";
import { ATESPACES } from "./tables.js";
import { SECRETS } from "../egress/tables.js";
import { TAGS } from "../tags/tables.js";
import { TURNS } from "../queue/tables.js";
import { ACTOR_COUNTS, QUOTAS } from "../quotas/tables.js";

export function createAtespace(ledger: Ledger, name: string): Atespace {
  return insert(ledger, ATESPACES, create(AtespaceSchema, { metadata: { name } }));
}

export function deleteAtespace(ledger: Ledger, ref: Ref, guard: Guard | undefined): Atespace {
  const atespace = findGuarded(ledger, ATESPACES, ref, guard);
  const templates = ledger.count(TEMPLATES, ref.name);
  const actors = ledger.index(ACTOR_COUNTS).of(ref.name).slots;
  const others = [POOLS, SECRETS, TAGS].flatMap((table) => {
    const count = ledger.count(table, ref.name);
    return count > 0 ? `${count} ${table.noun}(s), ` : [];
  });
  if (templates + actors + others.length > 0) {
    throw new Refusal(
      "ATESPACE_NOT_EMPTY",
      `atespace ${ref.name} still holds ${others.join("")}${actors} actor(s) and ${templates} template(s); delete them first`,
    );
  }
  for (const table of [QUOTAS, TURNS]) removeIfThere(ledger, table, unscoped(ref.name));
  ledger.remove(ATESPACES, atespace);
  return atespace;
}

export function requireAtespace(ledger: Ledger, name: string): void {
  if (!ledger.get(ATESPACES, unscoped(name))) {
    throw new Refusal("ATESPACE_MISSING", `atespace ${name} does not exist; create it first`);
  }
}
