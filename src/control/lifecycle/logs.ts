import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { ANSWER_MS_MAX, askForOutput } from "../../domain/agents/requests.js";
import { CRASH_OUTPUTS } from "../../domain/crashes/tables.js";
import { command, type Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import { keyOf, pathOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { ControlPlane } from "../control-plane.js";

interface Output {
  readonly output?: Uint8Array;
  /** Set if the output is what was kept of a crashed run. */
  readonly crashMessage?: string;
}

/** The end of what an actor has written: from its agent or, if it has crashed, from the ledger. */
export function readLogs(
  { writer, answers }: Pick<ControlPlane, "writer" | "answers">,
  ref: Ref,
  maxBytes: number,
  signal: AbortSignal,
): Promise<Output> {
  return answers.expecting(ANSWER_MS_MAX, signal, async (id, answered) => {
    const kept = await writer.run(
      command("read logs", [actorRow(ref)], (ledger) => keptOrAsk(ledger, ref, id, maxBytes)),
    );
    if (kept) return kept;
    const answer = (await answered)?.answer;
    if (answer && !answer.error) return { output: answer.output };
    throw new Refusal(
      "NO_OUTPUT",
      `the agent of actor ${pathOf(ref)} gave no output (${answer?.error ?? "it did not answer in time"}); retry`,
    );
  });
}

function keptOrAsk(ledger: Ledger, ref: Ref, id: string, maxBytes: number): Output | undefined {
  const actor = find(ledger, ACTORS, ref);
  const crash = actor.status?.crash;
  if (crash)
    return {
      crashMessage: crash.message,
      output: ledger.get(CRASH_OUTPUTS, keyOf(ref))?.output.slice(-maxBytes),
    };
  askForOutput(ledger, actor, id, maxBytes);
  return undefined;
}
