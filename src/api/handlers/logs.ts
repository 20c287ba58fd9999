import { randomUUID } from "node:crypto";
import { z } from "zod";
import { LogService } from "../../../gen/berth/v1/log_pb.js";
import type { Ledger } from "../../domain/ledger.js";
import { askForOutput, OUTPUT_BYTES_MAX } from "../../domain/questions.js";
import { Refusal } from "../../domain/refusal.js";
import { find } from "../../domain/resources.js";
import { keyOf, pathOf } from "../../domain/tables.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { within } from "../validation/capacity.js";
import { scopedRef } from "../validation/common.js";

export function logEndpoints({ writer, answers }: ApiContext): Endpoint[] {
  const rules = z.object({ actor: scopedRef, maxBytes: within(0, OUTPUT_BYTES_MAX) });
  return [
    unary(LogService.method.getActorLogs, rules, async ({ actor: ref, maxBytes }, call) => {
      const id = randomUUID();
      const found: { crashMessage?: string } = {};
      function ask(ledger: Ledger): boolean {
        const actor = find(ledger, "actors", ref);
        found.crashMessage = actor.status?.crash?.message;
        if (found.crashMessage === undefined) askForOutput(ledger, actor, id, maxBytes || OUTPUT_BYTES_MAX);
        return found.crashMessage === undefined;
      }
      const answer = await answers.to(id, call.signal, () => writer.decide(ask, [keyOf(ref)]));
      if (found.crashMessage !== undefined) return found;
      if (answer && !answer.error) return { output: answer.output };
      throw new Refusal(
        "NO_OUTPUT",
        `the agent of actor ${pathOf(ref)} gave no output (${answer?.error ?? "it did not answer in time"}); retry`,
      );
    }),
  ];
}
