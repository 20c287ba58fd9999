import type { OutputReport } from "../../gen/berth/v1/agent_pb.js";
import { ANSWER_MS_MAX } from "../domain/questions.js";
import type { Commit } from "../store/codec.js";
import type { Follower } from "../store/mirror.js";

/** The calls that wait for an agent to answer a question. */
export class Answers implements Follower {
  readonly #waiting = new Map<string, (answer: OutputReport | undefined) => void>();

  /** Listens before it asks. Undefined if no answer came in time, if the caller has hung up, or if `ask` found that it need not ask. */
  async to(id: string, signal: AbortSignal, ask: () => Promise<boolean>): Promise<OutputReport | undefined> {
    const answer = new Promise<OutputReport | undefined>((resolve) => this.#waiting.set(id, resolve));
    const giveUp = (): void => this.#waiting.get(id)?.(undefined);
    const timer = setTimeout(giveUp, ANSWER_MS_MAX);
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
      if (table === "questions" && deleted) this.#waiting.get(key.name)?.(record.answer);
    }
  }

  reloaded(): void {
    this.close();
  }

  close(): void {
    for (const resolve of this.#waiting.values()) resolve(undefined);
  }
}
