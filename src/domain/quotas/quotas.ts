import { create, equals } from "@bufbuild/protobuf";
import {
  type Quota,
  QuotaSchema,
  QuotaStatusSchema,
  type QuotaUse,
  QuotaUseSchema,
} from "../../../gen/berth/v1/quota_pb.js";
import type { View } from "../../ledger/memory.js";
import { metadataOf, present, type Ref } from "../../model/refs.js";
import { toResources } from "../../model/size.js";
import { requireAtespace } from "../atespaces/atespaces.js";
import type { Ledger } from "../ledger.js";
import { findGuarded, type Guard, insert, save } from "../objects.js";
import { hasQuota, usedSize } from "./limits.js";
import { ACTOR_COUNTS, QUOTAS } from "./tables.js";

export function setQuota(ledger: Ledger, spec: Quota): Quota {
  const ref = metadataOf(spec);
  requireAtespace(ledger, ref.name);
  const quota = { ...spec, status: create(QuotaStatusSchema, { usedWhenSet: useOf(ledger, ref.name) }) };
  if (!hasQuota(ledger, ref.name) && !ref.uid && !ref.version)
    return withUse(ledger, insert(ledger, QUOTAS, quota));
  const before = findGuarded(ledger, QUOTAS, ref, ref);
  const { metadata, status } = before;
  const same = equals(QuotaSchema, before, { ...spec, metadata, status });
  return withUse(ledger, same ? before : save(ledger, QUOTAS, { ...quota, metadata }));
}

export function deleteQuota(ledger: Ledger, ref: Ref, guard: Guard | undefined): Quota {
  const quota = findGuarded(ledger, QUOTAS, ref, guard);
  ledger.remove(QUOTAS, quota);
  return quota;
}

/** What is used is not stored, so that a placement does not have to write the quota. */
export function withUse(view: View, quota: Quota): Quota {
  return { ...quota, status: { ...present(quota.status), used: useOf(view, metadataOf(quota).name) } };
}

function useOf(view: View, atespace: string): QuotaUse {
  const used = usedSize(view, atespace);
  const actors = view.index(ACTOR_COUNTS).of(atespace).slots;
  return create(QuotaUseSchema, { running: used.slots, actors, resources: toResources(used) });
}
