import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";
import type { BerthClient } from "../../client/client.js";
import { reasonOf } from "../../client/errors.js";
import { watchActors } from "../../client/watch.js";
import type { Ref } from "../../model/refs.js";
import { isPending, statusText } from "../kinds/actors.js";
import type { Terminal } from "../terminal.js";
import type { WaitFlags } from "./flags.js";
import { timedOut } from "./wait-failed.js";

/** The limit on reading the actor's status after a timeout. It is short, since the caller's time is up already. */
const STATUS_READ_MS_MAX = 2000;
/** The server may see the call's deadline pass a little before the caller does. */
const DEADLINE_SKEW_MS = 100;

/**
 * Makes a lifecycle call, showing the actor's progress while it lasts. Only the call gives the outcome:
 * a watch cannot tell this operation's end from that of someone else's.
 */
export async function awaitOperation<Result>(
  client: BerthClient,
  terminal: Terminal,
  ref: Ref,
  { timeout: timeoutMs, wait = true }: WaitFlags,
  call: (options: CallOptions) => Promise<Result>,
): Promise<Result> {
  const ended = new AbortController();
  // The watch only shows progress, so its errors are ignored. One that matters fails the call too.
  if (wait) showProgress(client, terminal, ref, ended.signal).catch(() => undefined);
  const dueMs = performance.now() + timeoutMs;
  try {
    return await call({ timeoutMs });
  } catch (error) {
    if (!isLate(error, dueMs)) throw error;
    const actor = await client.control
      .getActor({ actor: ref }, { timeoutMs: STATUS_READ_MS_MAX })
      .catch(() => undefined);
    if (!actor) throw error;
    throw timedOut(timeoutMs, statusText(actor));
  } finally {
    ended.abort();
  }
}

/** Whether a call failed because its time was up, whichever side saw that first. */
export function isLate(error: unknown, dueMs: number): boolean {
  if (ConnectError.from(error).code === Code.DeadlineExceeded) return true;
  return reasonOf(error) === "STILL_IN_FLIGHT" && performance.now() >= dueMs - DEADLINE_SKEW_MS;
}

async function showProgress(
  client: BerthClient,
  terminal: Terminal,
  ref: Ref,
  signal: AbortSignal,
): Promise<void> {
  for await (const update of watchActors(client, { ...ref, signal })) {
    if (update.type === "put" && isPending(update.object) && !signal.aborted)
      terminal.progress(statusText(update.object));
  }
}
