import type { Command, Ledger } from "../domain/ledger.js";
import { currentSpan, outsideSpan, tracedStep } from "../tracing/tracing.js";

/** Gives a call's command a span, from the queue to the disk. What the command asks of an agent goes on in that span. */
export function tracedCommit<Result>(
  command: Command<Result>,
  submit: (command: Command<Result>) => Promise<Result>,
): Promise<Result> {
  return tracedStep(`commit ${command.name}`, {}, () => {
    const traceparent = currentSpan()?.traceparent ?? "";
    function decide(ledger: Ledger): Result {
      ledger.traceparent = traceparent;
      return command.decide(ledger);
    }
    return outsideSpan(() => submit({ ...command, decide }));
  });
}
