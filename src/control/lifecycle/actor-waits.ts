import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { ACTORS } from "../../domain/actors/tables.js";
import { type Commit, isChangeOf, rowId } from "../../ledger/codec.js";
import type { Follower } from "../../ledger/mirror.js";
import type { Queries } from "../../ledger/queries.js";
import { phaseOf } from "../../model/actor.js";
import { type Key, keyOf, metadataOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";

/** Each costs a few kilobytes, with its call. */
const WAITS_MAX = 100_000;

/** An actor as a change left it or, if `deleted`, as it last was. */
export interface ActorChange {
  readonly actor: Actor;
  readonly deleted: boolean;
}

/** One call's view of an actor's changes, from before its command until its answer. */
export class ActorWait {
  readonly #unread: ActorChange[] = [];
  #wake: (() => void) | undefined;
  #failure: Error | undefined;
  #skipped = false;

  constructor(
    private readonly key: Key,
    private readonly queries: Queries,
  ) {}

  /** The first change that takes the actor out of the phase that it had in `from`. Undefined if none came in time. */
  async movedOn(from: Actor, limitMs: number, signal: AbortSignal): Promise<ActorChange | undefined> {
    const patience = { over: signal.aborted };
    const giveUp = (): void => {
      patience.over = true;
      this.#wake?.();
    };
    const timer = setTimeout(giveUp, limitMs);
    signal.addEventListener("abort", giveUp);
    try {
      for (;;) {
        if (this.#skipped) await this.#reread(from);
        for (let next = this.#unread.shift(); next; next = this.#unread.shift())
          if (hasMovedOn(from, next)) return next;
        if (this.#failure) throw this.#failure;
        if (patience.over) return undefined;
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", giveUp);
    }
  }

  see(change: ActorChange): void {
    this.#unread.push(change);
    this.#wake?.();
  }

  /** Says that commits were skipped, so that the actor must be read afresh. */
  skipped(): void {
    this.#skipped = true;
    this.#wake?.();
  }

  fail(error: Error): void {
    this.#failure = error;
    this.#wake?.();
  }

  async #reread(from: Actor): Promise<void> {
    this.#skipped = false;
    const actor = await this.queries.get(ACTORS, this.key);
    const same = actor && metadataOf(actor).uid === metadataOf(from).uid;
    this.#unread.push(same ? { actor, deleted: false } : { actor: from, deleted: true });
  }
}

/** The calls that wait for operations to end. They learn of it from the change log, so any server can end one. */
export class ActorWaits implements Follower {
  readonly #queries: Queries;
  readonly #byActor = new Map<string, Set<ActorWait>>();
  #count = 0;
  #closed = false;

  constructor(queries: Queries) {
    this.#queries = queries;
  }

  /** The wait is open before `use` runs its command, since an operation can begin and end in one commit. */
  async watching<Result>(ref: Ref, use: (wait: ActorWait) => Promise<Result>): Promise<Result> {
    if (this.#count >= WAITS_MAX)
      throw new Refusal("OVERLOADED", `${WAITS_MAX} calls are waiting already; retry with backoff`);
    const key = keyOf(ref);
    const id = rowId(ACTORS.name, key);
    const wait = new ActorWait(key, this.#queries);
    const waits = (this.#byActor.get(id) ?? new Set()).add(wait);
    this.#byActor.set(id, waits);
    if (this.#closed) wait.fail(stillInFlight());
    this.#count++;
    try {
      return await use(wait);
    } finally {
      this.#count--;
      if (waits.delete(wait) && waits.size === 0) this.#byActor.delete(id);
    }
  }

  committed({ changes }: Commit): void {
    if (this.#byActor.size === 0) return;
    for (const change of changes) {
      if (!isChangeOf(ACTORS, change)) continue;
      for (const wait of this.#byActor.get(rowId(ACTORS.name, change.key)) ?? [])
        wait.see({ actor: change.record, deleted: change.deleted });
    }
  }

  reloaded(): void {
    for (const wait of this.#each()) wait.skipped();
  }

  close(): void {
    this.#closed = true;
    for (const wait of this.#each()) wait.fail(stillInFlight());
  }

  #each(): ActorWait[] {
    return [...this.#byActor.values()].flatMap((waits) => [...waits]);
  }
}

/** Not SHUTTING_DOWN, which says that a call was turned away: a call that waits has been committed. */
function stillInFlight(): Refusal {
  return new Refusal(
    "STILL_IN_FLIGHT",
    "the server is shutting down, and the operation goes on; call again to join it",
    { metadata: { cause: "SHUTTING_DOWN" } },
  );
}

function hasMovedOn(from: Actor, { actor, deleted }: ActorChange): boolean {
  const [then, now] = [metadataOf(from), metadataOf(actor)];
  return (
    now.uid === then.uid && (deleted || (now.version > then.version && phaseOf(actor) !== phaseOf(from)))
  );
}
