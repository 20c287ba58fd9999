import type { Actor } from "../../gen/ateapi/actor_pb.js";
import { stateOf } from "../domain/actor-status.js";
import { Refusal } from "../domain/refusal.js";
import { metadataOf } from "../domain/resources.js";
import type { Key } from "../domain/tables.js";
import { type Commit, rowId } from "../store/codec.js";
import type { Follower } from "../store/mirror.js";
import type { Queries } from "../store/queries.js";

/** Each costs a few kilobytes, with its call. */
const WAITS_MAX = 100_000;

/** An actor as a change left it or, if `deleted`, as it last was. */
export interface Sighting {
  readonly actor: Actor;
  readonly deleted: boolean;
}

/** One call's wait for an actor to leave the state that the call found or put it in. */
export class ActorWait {
  /** What was seen before `settled` said what to look for. */
  readonly #early: Sighting[] = [];
  #pending:
    { from: Actor; resolve: (sighting: Sighting) => void; reject: (error: unknown) => void } | undefined;
  #skipped = false;

  constructor(
    readonly key: Key,
    readonly queries: Queries,
  ) {}

  async settled(from: Actor, limitMs: number, signal: AbortSignal): Promise<Sighting> {
    const giveUp = (): void =>
      this.fail(
        new Refusal(
          "STILL_IN_FLIGHT",
          "the wait ended before the operation, which goes on; call again to join it",
        ),
      );
    const timer = setTimeout(giveUp, signal.aborted ? 0 : limitMs);
    signal.addEventListener("abort", giveUp);
    try {
      return await new Promise((resolve, reject) => {
        this.#pending = { from, resolve, reject };
        for (const sighting of this.#early) this.see(sighting);
        if (this.#skipped) this.reread();
      });
    } finally {
      clearTimeout(timer);
    }
  }

  see(sighting: Sighting): void {
    if (!this.#pending) this.#early.push(sighting);
    else if (hasMovedOn(this.#pending.from, sighting)) this.#pending.resolve(sighting);
  }

  /** For when commits were skipped. */
  reread(): void {
    this.#skipped = true;
    const from = this.#pending?.from;
    if (!from) return;
    this.queries.get("actors", this.key).then(
      (actor) =>
        this.see(
          actor && metadataOf(actor).uid === metadataOf(from).uid
            ? { actor, deleted: false }
            : { actor: from, deleted: true },
        ),
      (error: unknown) => this.fail(error),
    );
  }

  fail(error: unknown): void {
    this.#pending?.reject(error);
  }
}

/** The calls that wait for operations to end. They learn of it from the change log, so any server can end one. */
export class ActorWaits implements Follower {
  readonly #queries: Queries;
  readonly #byActor = new Map<string, Set<ActorWait>>();
  #count = 0;

  constructor(queries: Queries) {
    this.#queries = queries;
  }

  /** The wait is open before `use` decides anything, since an operation can begin and end in one commit. */
  async watching<Result>(key: Key, use: (wait: ActorWait) => Promise<Result>): Promise<Result> {
    if (this.#count >= WAITS_MAX)
      throw new Refusal("OVERLOADED", `${WAITS_MAX} calls are waiting already; retry with backoff`);
    const id = rowId("actors", key);
    const wait = new ActorWait(key, this.#queries);
    const waits = (this.#byActor.get(id) ?? new Set()).add(wait);
    this.#byActor.set(id, waits);
    this.#count++;
    try {
      return await use(wait);
    } finally {
      this.#count--;
      if (waits.delete(wait) && waits.size === 0) this.#byActor.delete(id);
    }
  }

  committed({ changes }: Commit): void {
    for (const { table, key, record, deleted } of changes) {
      if (table !== "actors") continue;
      for (const wait of this.#byActor.get(rowId(table, key)) ?? []) wait.see({ actor: record, deleted });
    }
  }

  reloaded(): void {
    for (const wait of this.#each()) wait.reread();
  }

  close(): void {
    // Not SHUTTING_DOWN, which says that a call was turned away: these calls have been committed.
    const message = "the server is shutting down, and the operation goes on; call again to join it";
    for (const wait of this.#each()) wait.fail(new Refusal("STILL_IN_FLIGHT", message));
  }

  #each(): ActorWait[] {
    return [...this.#byActor.values()].flatMap((waits) => [...waits]);
  }
}

function hasMovedOn(from: Actor, { actor, deleted }: Sighting): boolean {
  const [then, now] = [metadataOf(from), metadataOf(actor)];
  return (
    now.uid === then.uid && (deleted || (now.version > then.version && stateOf(actor) !== stateOf(from)))
  );
}
