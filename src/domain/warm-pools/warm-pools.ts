import { create } from "@bufbuild/protobuf";
import { type Actor, ActorSchema, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { WorkerState } from "../../../gen/ateapi/worker_pb.js";
import type { Member } from "../../../gen/berth/store/v1/store_pb.js";
import type { ActorSettings } from "../../../gen/berth/v1/settings_pb.js";
import { type WarmPool, WarmPoolStatusSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { actorKey, type Key, keyOf, metadataOf, pathOf, present, type Ref, refTo } from "../../model/refs.js";
import { isConnected } from "../../model/worker.js";
import { createActor } from "../actors/actors.js";
import { resumeActor } from "../actors/lifecycle.js";
import { updateIdleTime, withSettings } from "../actors/settings.js";
import { announce, withStatus } from "../actors/status.js";
import { ACTORS } from "../actors/tables.js";
import { requireAtespace } from "../atespaces/atespaces.js";
import { command, type Ledger } from "../ledger.js";
import { restartTtl } from "../lifetimes/timers.js";
import { find, findGuarded, type Guard, insert, save } from "../objects.js";
import { isLast, SLICE_MAX, sliceOf } from "../slices.js";
import { templateOf } from "../templates/templates.js";
import { workerNamed } from "../workers/assignments.js";
import { isOutdated } from "./membership.js";
import { dismiss } from "./spares.js";
import { claimKey, CLAIMS, MEMBERS, POOLS } from "./tables.js";

/** Leaves room in a name of 63 characters for the suffix. */
const NAME_STEM_CHARACTERS_MAX = 48;

/** How many members' actors one fetch loads. More would mostly go unused, and fewer would cut batches short. */
const CLAIMS_AHEAD = 64;

export interface Claimed {
  readonly actor: Actor;
  readonly cold: boolean;
  /** The id had been used before, and nothing was written. */
  readonly repeated: boolean;
}

export function createPool(ledger: Ledger, spec: WarmPool): WarmPool {
  requireAtespace(ledger, metadataOf(spec).atespace);
  templateOf(ledger, spec);
  return insert(ledger, POOLS, { ...spec, status: create(WarmPoolStatusSchema) });
}

export function scalePool(ledger: Ledger, ref: Ref, size: number): WarmPool {
  const pool = find(ledger, POOLS, ref);
  return pool.size === size ? pool : save(ledger, POOLS, { ...pool, size });
}

export function deletePool(ledger: Ledger, ref: Ref, guard: Guard | undefined): WarmPool {
  const pool = findGuarded(ledger, POOLS, ref, guard);
  emptyAndRemove(ledger, pool);
  return pool;
}

/** A pool that takes several turns to empty has the size 0 meanwhile. */
function emptyAndRemove(ledger: Ledger, pool: WarmPool): void {
  const ref = metadataOf(pool);
  const members = sliceOf(ledger.each(MEMBERS, pathOf(ref)), ({ state }) => state !== ActorState.DELETING);
  dismiss(ledger, members);
  if (isLast(members)) {
    ledger.remove(POOLS, pool);
    return;
  }
  scalePool(ledger, ref, 0);
  ledger.continueWith(
    command("delete warm pool", [], (later) => {
      const current = later.get(POOLS, keyOf(ref));
      if (current?.metadata?.uid === ref.uid) emptyAndRemove(later, current);
    }),
  );
}

export function claimActor(ledger: Ledger, ref: Ref, id: string, settings?: ActorSettings): Claimed {
  const earlier = ledger.get(CLAIMS, claimKey(ref, id));
  if (earlier)
    return {
      actor: find(ledger, ACTORS, { atespace: ref.atespace, name: earlier.actor }),
      cold: earlier.cold,
      repeated: true,
    };

  const pool = find(ledger, POOLS, ref);
  const member = firstMember(ledger, pool, (each) => isReady(ledger, pool, each));
  let actor: Actor;
  if (member) {
    // Claims come in bursts, so the actors that the next ones will want are fetched along.
    ledger.need(ACTORS, [actorKey(member)], () =>
      sliceOf(ledger.each(MEMBERS, pathOf(ref)), (each) => isReady(ledger, pool, each), CLAIMS_AHEAD).map(
        actorKey,
      ),
    );
    ledger.remove(MEMBERS, member);
    const claimed = withStatus(present(ledger.get(ACTORS, actorKey(member))), { claimId: id });
    actor = save(ledger, ACTORS, restartTtl(ledger, withSettings(claimed, settings)));
    updateIdleTime(ledger, actor);
    dismissOneOutdated(ledger, pool);
  } else {
    actor = startActor(ledger, pool, { claimId: id, settings });
  }
  const cold = !member;
  ledger.put(CLAIMS, {
    $typeName: "berth.store.v1.Claim",
    pool: refTo(pool),
    id,
    actor: metadataOf(actor).name,
    cold,
  });
  announce(ledger, "actor claimed", actor, cold ? "cold" : "warm");
  return { actor, cold, repeated: false };
}

/** What a pool's actors are made from. */
export function actorSpec(pool: WarmPool, name = ""): Actor {
  return create(ActorSchema, {
    metadata: { atespace: metadataOf(pool).atespace, name },
    actorTemplate: pool.actorTemplate,
  });
}

/** Either the worker that a new member is to go to, or the claim that a cold actor is for. */
interface Start {
  readonly worker?: string;
  readonly claimId?: string;
  readonly settings?: ActorSettings;
}

/** Creates and resumes the pool's next actor. */
export function startActor(ledger: Ledger, pool: WarmPool, { claimId = "", settings, worker }: Start): Actor {
  const status = present(pool.status);
  let number = status.namesUsed;
  const ahead = (): Key[] => namesFrom(pool, number, SLICE_MAX);
  // Names are counted and not drawn, so that a command that is run again asks for the same ones.
  for (; ; number++) {
    ledger.need(ACTORS, [numbered(pool, number)], ahead);
    if (!ledger.get(ACTORS, numbered(pool, number))) break;
  }
  save(ledger, POOLS, { ...pool, status: { ...status, namesUsed: number + 1n } });
  const spec = withSettings(actorSpec(pool, numbered(pool, number).name), settings);
  return resumeActor(
    ledger,
    createActor(ledger, spec, { warmPool: metadataOf(pool).name, claimId }),
    false,
    worker === undefined ? undefined : { worker },
  );
}

/** Has the names that the next new members will get looked up together, since any of them may be taken. */
export function needNames(ledger: Ledger, pool: WarmPool, count: number): void {
  ledger.need(ACTORS, namesFrom(pool, present(pool.status).namesUsed, count));
}

/** Of the pool's template, and running on a worker that is in service and can be heard from. */
export function isReady(ledger: Ledger, pool: WarmPool, member: Member): boolean {
  if (member.state !== ActorState.RUNNING || isOutdated(pool, member)) return false;
  const worker = workerNamed(ledger, member.worker);
  return worker.status?.state === WorkerState.ACTIVE && (!worker.status.agent || isConnected(worker));
}

/** Upkeep replaces outdated members only while few others are starting, which in a busy pool is never. So each warm claim helps. */
function dismissOneOutdated(ledger: Ledger, pool: WarmPool): void {
  if (!pool.status?.outdated) return;
  const member = firstMember(
    ledger,
    pool,
    (each) => each.state === ActorState.RUNNING && isOutdated(pool, each),
  );
  if (member) dismiss(ledger, [member]);
}

function firstMember(
  ledger: Ledger,
  pool: WarmPool,
  matches: (member: Member) => boolean,
): Member | undefined {
  for (const member of ledger.each(MEMBERS, pathOf(metadataOf(pool)))) if (matches(member)) return member;
  return undefined;
}

function namesFrom(pool: WarmPool, first: bigint, count: number): Key[] {
  return Array.from({ length: count }, (_, step) => numbered(pool, first + BigInt(step)));
}

/** The uid keeps apart the actors of pools that had the same name. */
function numbered(pool: WarmPool, number: bigint): Key {
  const { atespace, name, uid } = metadataOf(pool);
  return { scope: atespace, name: `${name.slice(0, NAME_STEM_CHARACTERS_MAX)}-${uid.slice(0, 4)}-${number}` };
}
