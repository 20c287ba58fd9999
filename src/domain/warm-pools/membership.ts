import { create } from "@bufbuild/protobuf";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { ObjectRef } from "../../../gen/ateapi/common_pb.js";
import { ClaimSchema, type Member } from "../../../gen/berth/store/v1/store_pb.js";
import type { WarmPool } from "../../../gen/berth/v1/warm_pool_pb.js";
import { hostOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { compareRefs, keyOf, metadataOf, pathOf, present, refTo } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { Ledger } from "../ledger.js";
import { save } from "../objects.js";
import { CLAIMS, MEMBERS, POOLS } from "./tables.js";

// The rows that tie an actor to its warm pool, which follow the actor in the same commit.

/** The row that an actor should have, if it is an unclaimed member of a pool. */
export function memberFor(actor: Actor): Member | undefined {
  const { warmPool: pool, claimId, state } = present(actor.status);
  if (!pool || claimId) return undefined;
  const cause =
    state === ActorState.RUNNING
      ? undefined
      : (conditionOf(actor, "OperationFailed") ?? conditionOf(actor, "Ready"));
  const detail = cause ? `${cause.reason}: ${cause.message}` : "";
  return {
    $typeName: "berth.store.v1.Member",
    actor: refTo(actor),
    pool,
    state,
    worker: hostOf(actor) ?? "",
    detail,
    actorTemplate: actor.actorTemplate,
  };
}

export function templateOfMember(pool: WarmPool, member: Member): ObjectRef {
  return present(member.actorTemplate ?? pool.status?.firstTemplate ?? pool.actorTemplate);
}

/** Whether the pool has been given another template since it made this member. */
export function isOutdated(pool: WarmPool, member: Member): boolean {
  return compareRefs(templateOfMember(pool, member), present(pool.actorTemplate)) !== 0;
}

/** A member must stay as its template made it, since any caller may claim it. */
export function requireClaimed(actor: Actor): void {
  if (memberFor(actor))
    throw new Refusal(
      "WRONG_ACTOR_STATE",
      `actor ${pathOf(metadataOf(actor))} is a member of a warm pool; claim it first`,
    );
}

export function trackMember(ledger: Ledger, actor: Actor): void {
  const member = memberFor(actor);
  if (!member) return;
  const before = ledger.get(MEMBERS, MEMBERS.keyOf(member));
  ledger.put(MEMBERS, member);
  if (member.state !== ActorState.RUNNING || before?.state === ActorState.RUNNING) return;
  // After a start that works, the pool no longer starts its members one at a time.
  const pool = ledger.get(POOLS, keyOf({ atespace: metadataOf(actor).atespace, name: member.pool }));
  if (pool?.status?.failures) save(ledger, POOLS, { ...pool, status: { ...pool.status, failures: 0 } });
}

/** For an actor that is being deleted. Its claim's id is then free again. */
export function dropMembership(ledger: Ledger, actor: Actor): void {
  const member = memberFor(actor);
  if (member) ledger.remove(MEMBERS, member);
  const { warmPool: name, claimId: id } = present(actor.status);
  if (id)
    ledger.remove(CLAIMS, create(ClaimSchema, { pool: { atespace: metadataOf(actor).atespace, name }, id }));
}
