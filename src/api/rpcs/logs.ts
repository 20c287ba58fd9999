import { randomUUID } from "node:crypto";
import { z } from "zod";
import { LogService } from "../../../gen/berth/v1/log_pb.js";
import { ANSWER_MS_MAX, askForOutput } from "../../domain/agents/requests.js";
import type { Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import { OUTPUT_BYTES_MAX } from "../../model/limits.js";
import { keyOf, pathOf } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { within } from "../validation/capacity.js";
import { scopedRef } from "../validation/common.js";

export function logEndpoints({ writer, answers }: ApiContext): Endpoint[] {
  const rules = z.object({ actor: scopedRef, maxBytes: within(0, OUTPUT_BYTES_MAX) });
  return [
    unary(LogService.method.getActorLogs, rules, async ({ actor: ref, maxBytes }, call) => {
      const id = randomUUID();
      let crash: { crashMessage: string; output?: Uint8Array } | undefined;
      function ask(ledger: Ledger): boolean {
        const actor = find(ledger, "actors", ref);
        const bytes = maxBytes || OUTPUT_BYTES_MAX;
        crash = actor.status?.crash && {
          crashMessage: actor.status.crash.message,
          output: ledger.get("crash_outputs", keyOf(ref))?.output.slice(-bytes),
        };
        if (!crash) askForOutput(ledger, actor, id, bytes);
        return !crash;
      }
      const answered = await answers.to(id, ANSWER_MS_MAX, call.signal, () =>
        writer.decide(ask, [keyOf(ref)]),
      );
      if (crash) return crash;
      const answer = answered?.answer;
      if (answer && !answer.error) return { output: answer.output };
      throw new Refusal(
        "NO_OUTPUT",
        `the agent of actor ${pathOf(ref)} gave no output (${answer?.error ?? "it did not answer in time"}); retry`,
      );
    }),
  ];
}
