import { type Actor, ActorState } from "../../gen/ateapi/actor_pb.js";
import type { Assignment } from "../../gen/berth/store/v1/store_pb.js";
import { WAITERS } from "../../src/domain/queue/tables.js";
import { MEMBERS, POOLS } from "../../src/domain/warm-pools/tables.js";
import { ASSIGNMENTS } from "../../src/domain/workers/tables.js";
import { cpusOf, heldBackBy, needsOf, obstaclesOn } from "./fit.js";
import type { History } from "./history.js";
import type { Journal } from "./journal.js";
import { ATESPACE } from "./settings.js";

/** The part of the history that judges the queue, warm pools and resizes. */
export class CapacityRules {
  /** The names of the actors that a client has tried to delete. */
  readonly deletionsAsked = new Set<string>();
  /** The sandboxes that have had a resize called off. */
  readonly rolledBack = new Set<string>();
  readonly #answered = new Set<string>();

  constructor(
    private readonly history: History,
    private readonly journal: Journal,
  ) {}

  /** Its unclaimed actors, by what the actors themselves say. */
  membersOf(pool: string) {
    return this.#actorsOf(pool, "");
  }

  committed() {
    const { fleet } = this.history;
    for (const { actor, allowColdStart, evacuee } of fleet.all(WAITERS)) {
      const needs = needsOf(fleet, this.history.actor(actor!.name)!, allowColdStart);
      if (!evacuee && this.history.quota.holdsBack(needs.cpus)) {
        this.journal.seen.add("waiter held back by the quota");
        continue;
      }
      for (const worker of this.history.workers) {
        const [first, second] = obstaclesOn(this.history, worker, needs);
        if (!first)
          this.journal.violation(
            `${actor!.name} is left waiting, though it fits on ${worker.metadata!.name}`,
          );
        // The index offers a paused actor only its own worker, and so hides that rule, unless a label names another.
        else if (!second && needs.labels.only) this.journal.seen.add(heldBackBy(first.name));
      }
    }
    for (const { actor } of fleet.all(MEMBERS)) {
      const { claimId } = this.history.actor(actor!.name)!.status!;
      this.journal.require(!claimId, `${actor!.name} belongs to both its pool and claim ${claimId}`);
    }
  }

  /** `now` is absent for a deletion. */
  actorChanged(before: Actor | undefined, now: Actor | undefined) {
    const { journal } = this;
    const { name } = (now ?? before)!.metadata!;
    const owner = before?.status!.claimId;
    if (owner && (!now || now.status!.state === ActorState.DELETING))
      journal.require(this.deletionsAsked.has(name), `${name} was deleted from under claim ${owner}`);
    if (!now) return;
    const { warmPool, claimId, workerAssignment } = now.status!;
    if (isWaiting(now) !== isWaiting(before))
      journal.note(`waiter ${isWaiting(now) ? "came" : workerAssignment ? "served" : "left"}`, name);
    if (owner) {
      journal.require(claimId === owner, `${name} passed from claim ${owner} to "${claimId}"`);
    } else if (claimId) {
      journal.require(
        this.#actorsOf(warmPool, claimId).length === 1,
        `claim ${claimId} got a second actor, ${name}`,
      );
      journal.require(
        !before || before.status!.state === ActorState.RUNNING,
        `${name} was claimed before it ran`,
      );
    } else if (warmPool && !before) {
      const size = this.history.fleet.get(POOLS, { scope: ATESPACE, name: warmPool })?.size ?? 0;
      journal.require(this.membersOf(warmPool).length <= size, `${name} takes pool ${warmPool} past ${size}`);
    }
  }

  rebooked(before: Assignment, now: Assignment) {
    const { sandboxId, resources } = now.booking!;
    if (before.resize && now.resize && before.resize.id !== now.resize.id) {
      this.rolledBack.add(sandboxId);
      this.journal.note("resize called off", sandboxId);
    }
    const growth = cpusOf(resources) - cpusOf(before.booking!.resources);
    if (growth <= 0) return;
    const booked = this.history.fleet
      .inScope(ASSIGNMENTS, now.worker)
      .reduce((sum, { booking }) => sum + cpusOf(booking!.resources), growth);
    const capacity = cpusOf(this.history.worker(now.worker)!.status!.capacity!.resources);
    this.journal.require(booked <= capacity, `${sandboxId} grew past the capacity of ${now.worker}`);
  }

  /** With the rules above, this makes each answer to one id the same actor for as long as that exists. */
  claimAnswered(pool: string, id: string, { metadata, status }: Actor, cold: boolean) {
    const { uid, name } = metadata!;
    this.journal.require(
      status!.warmPool === pool && status!.claimId === id,
      `claim ${id} of ${pool} was answered with ${name}, which is not its own`,
    );
    this.journal.note(`claim was ${this.#answered.has(uid) ? "repeated" : cold ? "cold" : "warm"}`, name);
    this.#answered.add(uid);
  }

  #actorsOf(pool: string, claimId: string) {
    return [...this.history.actors.values()].filter(
      ({ status }) => status!.warmPool === pool && status!.claimId === claimId,
    );
  }
}

export function isWaiting(actor: Actor | undefined) {
  return (
    actor?.status!.conditions.some(({ type, reason }) => type === "Ready" && reason === "Waiting") ?? false
  );
}
