import { type EgressPolicy, EgressPolicySchema } from "../../../gen/ateapi/egress_pb.js";
import { refTo } from "../../model/refs.js";
import type { ManifestKind } from "./kind.js";

/** The API calls every policy `default`, and takes its actor in a separate field. In a manifest, a policy has its actor's name. */
export const egressPolicies: ManifestKind<EgressPolicy> = {
  name: "egresspolicy",
  scoped: true,
  schema: EgressPolicySchema,
  listKey: "egressPolicies",
  get: ({ control }, actor) => control.getActorEgressPolicy({ actor }),
  create: ({ control }, policy) =>
    control.createActorEgressPolicy({ actor: refTo(policy), egressPolicy: { rules: policy.rules } }),
  delete: ({ control }, actor) => control.deleteActorEgressPolicy({ actor }),
};
