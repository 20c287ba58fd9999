import { Code, ConnectError } from "@connectrpc/connect";
import type { BerthClient } from "../client/client.js";
import { isFromBerth } from "../client/errors.js";
import { DEFAULT_ATESPACE } from "../model/names.js";

/** A server gains or loses its policy only by a restart. Each check leaves a line in its audit log. */
const ANSWER_KEPT_MS = 10_000;
const CHECK_MS_MAX = 10_000;

/** Gives a function that says whether the server has a policy: whether it refuses a call with no credentials. */
export function policyCheck(client: Pick<BerthClient, "control">): () => Promise<boolean> {
  let kept: { readonly answer: Promise<boolean>; readonly untilMs: number } | undefined;

  async function check(): Promise<boolean> {
    try {
      await client.control.getAtespace({ atespace: { name: DEFAULT_ATESPACE } }, { timeoutMs: CHECK_MS_MAX });
      return false;
    } catch (error) {
      const { code } = ConnectError.from(error);
      if (isFromBerth(error) && code === Code.NotFound) return false;
      // The second is the answer once many calls from this address have failed to authenticate.
      if (isFromBerth(error) && (code === Code.Unauthenticated || code === Code.ResourceExhausted))
        return true;
      kept = undefined;
      throw error;
    }
  }

  return () => {
    if (!kept || performance.now() >= kept.untilMs)
      kept = { answer: check(), untilMs: performance.now() + ANSWER_KEPT_MS };
    return kept.answer;
  };
}
