import type { Question } from "../../../gen/berth/store/v1/store_pb.js";
import type { Commit } from "../../ledger/codec.js";
import type { Follower } from "../../ledger/mirror.js";

/** The calls that wait for an agent to answer a question. */
export class Answers implements Follower {
  readonly #waiting = new Map<string, (answered: Question | undefined) => void>();

  /** Listens before it asks. Undefined if no answer came in time, if the caller has hung up, or if `ask` found that it need not ask. */
  async to(
    id: string,
    limitMs: number,
    signal: AbortSignal,
    ask: () => Promise<boolean>,
  ): Promise<Question | undefined> {
    const answer = new Promise<Question | undefined>((resolve) => this.#waiting.set(id, resolve));
    const giveUp = (): void => this.#waiting.get(id)?.(undefined);
    const timer = setTimeout(giveUp, limitMs);
    signal.addEventListener("abort", giveUp);
    try {
      return (await ask()) ? await answer : undefined;
    } finally {
      clearTimeout(timer);
      this.#waiting.delete(id);
    }
  }

  committed({ changes }: Commit): void {
    if (this.#waiting.size === 0) return;
    for (const { table, key, record, deleted } of changes) {
      if (table === "questions" && deleted) this.#waiting.get(key.name)?.(record);
    }
  }

  reloaded(): void {
    this.close();
  }

  close(): void {
    for (const resolve of this.#waiting.values()) resolve(undefined);
  }
}
