import { randomUUID } from "node:crypto";
import type { Question } from "../../../gen/berth/store/v1/store_pb.js";
import { AGENT_REQUESTS } from "../../domain/agents/tables.js";
import { type Commit, isChangeOf } from "../../ledger/codec.js";
import type { Follower } from "../../ledger/mirror.js";

/** The calls that wait for an agent to answer a request. */
export class Answers implements Follower {
  readonly #waiting = new Map<string, (answered: Question | undefined) => void>();

  /**
   * Listens for the answer to a request that `ask` may make under the id that it is given. The answer is
   * undefined if none came in time, or if the caller has hung up.
   */
  async expecting<Result>(
    limitMs: number,
    signal: AbortSignal,
    ask: (id: string, answer: Promise<Question | undefined>) => Promise<Result>,
  ): Promise<Result> {
    const id = randomUUID();
    const answer = new Promise<Question | undefined>((resolve) => this.#waiting.set(id, resolve));
    const giveUp = (): void => this.#waiting.get(id)?.(undefined);
    const timer = setTimeout(giveUp, limitMs);
    signal.addEventListener("abort", giveUp);
    if (signal.aborted) giveUp();
    try {
      return await ask(id, answer);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", giveUp);
      this.#waiting.delete(id);
    }
  }

  committed({ changes }: Commit): void {
    if (this.#waiting.size === 0) return;
    for (const change of changes)
      if (isChangeOf(AGENT_REQUESTS, change) && change.deleted)
        this.#waiting.get(change.key.name)?.(change.record);
  }

  reloaded(): void {
    this.close();
  }

  close(): void {
    for (const resolve of this.#waiting.values()) resolve(undefined);
  }
}
