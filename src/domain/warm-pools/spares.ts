import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Member } from "../../../gen/berth/store/v1/store_pb.js";
import type { Candidate } from "../../model/candidate.js";
import { actorKey, metadataOf, pathOf, present } from "../../model/refs.js";
import { templateClass } from "../../model/sandbox-class.js";
import { actorSize, NOTHING, plus, type Size } from "../../model/size.js";
import type { Demand } from "../../scheduler/demand.js";
import { deleteActor } from "../actors/lifecycle.js";
import { ACTORS } from "../actors/tables.js";
import type { Ledger } from "../ledger.js";
import { QUEUE } from "../queue/tables.js";
import { isAtHead } from "../queue/waiter-index.js";
import { breachOfQuota } from "../quotas/limits.js";
import { templateOf } from "../templates/templates.js";
import { FLEET } from "../workers/tables.js";
import { templateOfMember } from "./membership.js";
import { MEMBERS, POOLS } from "./tables.js";

/** For one resume: how many members are considered, and how many of them may have to go. */
const CONSIDERED_MAX = 1000;
const DISMISSED_MAX = 16;

interface Spare {
  readonly member: Member;
  readonly size: Size;
}

export function dismiss(ledger: Ledger, members: readonly Member[]): void {
  ledger.need(ACTORS, members.map(actorKey));
  for (const member of members) deleteActor(ledger, present(ledger.get(ACTORS, actorKey(member))), true);
}

/** Deletes members of an atespace's pools, if that gives one of its actors the room and the quota that it lacks. */
export function dismissSpares(ledger: Ledger, atespace: string, demand: Demand): boolean {
  const spares = sparesInTheWay(ledger, atespace, demand);
  dismiss(
    ledger,
    spares.map(({ member }) => member),
  );
  return spares.length > 0;
}

/** The members that are stopping while a resume of their atespace waits at the head of the queue. */
export function sparesGivingWay(ledger: Ledger): Member[] {
  if (!ledger.settings.fairShare) return [];
  const lanes = ledger.index(QUEUE).lanes();
  const waiting = lanes.filter(({ atespace, waiters }) => atespace && isAtHead(present(waiters[0])));
  return [...new Set(waiting.map(({ atespace }) => atespace))]
    .flatMap((atespace) => ledger.inScope(POOLS, atespace))
    .flatMap((pool) => ledger.inScope(MEMBERS, pathOf(metadataOf(pool))))
    .filter(({ state }) => state === ActorState.DELETING);
}

function sparesInTheWay(ledger: Ledger, atespace: string, demand: Demand): Spare[] {
  const fleet = ledger.index(FLEET);
  const hasRoom = fleet.choose(demand) !== undefined;
  function suffice(spares: readonly Spare[], host: Candidate): boolean {
    const freed = spares.map(({ size }) => size).reduce(plus, NOTHING);
    return (
      (hasRoom || !fleet.failedRule({ ...host, free: plus(host.free, freed) }, demand)) &&
      !breachOfQuota(ledger, atespace, { ...demand, freed })
    );
  }

  // Room must be made on one worker. Quota can be made anywhere.
  const groups = new Map<string, Spare[]>();
  let considered = 0;
  for (const spare of sparesOf(ledger, atespace, hasRoom ? undefined : demand.sandboxClass)) {
    if (++considered > CONSIDERED_MAX) break;
    const [host, id] = [present(fleet.candidate(spare.member.worker)), hasRoom ? "" : spare.member.worker];
    const group = [...(groups.get(id) ?? []), spare].slice(-DISMISSED_MAX);
    groups.set(id, group);
    if (!suffice(group, host)) continue;
    // Some that came earlier may have nothing that the actor needs.
    return group.reduce((needed, each) => {
      const others = needed.filter((other) => other !== each);
      return suffice(others, host) ? others : needed;
    }, group);
  }
  return [];
}

function* sparesOf(ledger: Ledger, atespace: string, sandboxClass: string | undefined): Generator<Spare> {
  for (const pool of ledger.each(POOLS, atespace)) {
    for (const member of ledger.each(MEMBERS, pathOf(metadataOf(pool)))) {
      if (member.state !== ActorState.RUNNING && member.state !== ActorState.RESUMING) continue;
      const template = templateOf(ledger, { actorTemplate: templateOfMember(pool, member) });
      if (!sandboxClass || sandboxClass === templateClass(template))
        yield { member, size: actorSize(template.resources) };
    }
  }
}
