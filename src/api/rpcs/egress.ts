import { z } from "zod";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { EgressPolicy } from "../../../gen/ateapi/egress_pb.js";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { createPolicy, deletePolicy, policyOf, updatePolicy } from "../../domain/egress/policies.js";
import { command, type Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import type { Ref } from "../../model/refs.js";
import { itsActor, reads, writes } from "../access.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { deleteOptions, scopedRef, updateGuard } from "../validation/common.js";
import { egressRules, policyName } from "../validation/egress.js";

export function egressEndpoints({ writer, queries }: Uses<"writer" | "queries">): Endpoint[] {
  const { method } = Control;
  const named = z.object({ actor: scopedRef, name: policyName });
  const metadata = z.object({ atespace: z.string(), name: policyName });
  const inItsAtespace = [
    ({ actor, egressPolicy }: { actor: Ref; egressPolicy: { metadata?: Ref } }): boolean =>
      ["", actor.atespace].includes(egressPolicy.metadata?.atespace ?? ""),
    { path: ["egressPolicy", "metadata", "atespace"] as string[], error: "must be the actor's" },
  ] as const;
  const change = (
    name: string,
    ref: Ref,
    decide: (ledger: Ledger, actor: Actor) => EgressPolicy,
  ): Promise<EgressPolicy> =>
    writer.run(command(name, [actorRow(ref)], (ledger) => decide(ledger, find(ledger, ACTORS, ref))));
  return [
    unary(method.getActorEgressPolicy, reads(["viewer"], itsActor), named, async ({ actor }) =>
      policyOf(await lookUp(queries, ACTORS, actor)),
    ),
    unary(
      method.createActorEgressPolicy,
      writes(["editor"], itsActor),
      z
        .object({
          actor: scopedRef,
          egressPolicy: z.object({ metadata: metadata.optional(), rules: egressRules }),
        })
        .refine(...inItsAtespace),
      ({ actor, egressPolicy }) =>
        change("create egress policy", actor, (ledger, found) => createPolicy(ledger, found, egressPolicy)),
    ),
    unary(
      method.updateActorEgressPolicy,
      writes(["editor"], itsActor),
      z
        .object({
          actor: scopedRef,
          egressPolicy: z.object({ metadata: metadata.extend(updateGuard), rules: egressRules }),
        })
        .refine(...inItsAtespace),
      ({ actor, egressPolicy }) =>
        change("update egress policy", actor, (ledger, found) => updatePolicy(ledger, found, egressPolicy)),
    ),
    unary(
      method.deleteActorEgressPolicy,
      writes(["editor"], itsActor),
      named.extend({ options: deleteOptions }),
      ({ actor, options }) =>
        change("delete egress policy", actor, (ledger, found) => deletePolicy(ledger, found, options)),
    ),
  ];
}
