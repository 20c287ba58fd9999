import { Code, ConnectError } from "@connectrpc/connect";
import type { BerthClient } from "../../client/client.js";
import type { Ref } from "../../model/refs.js";
import { follow } from "../follow.js";
import type { Resource } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import type { Goal } from "./goals.js";
import { timedOut, WaitFailed } from "./wait-failed.js";

/** Watches one object until it meets a goal, and gives it as it then is. */
export async function until(
  client: BerthClient,
  terminal: Terminal,
  ref: Ref,
  goal: Goal,
  timeoutMs: number,
): Promise<Resource | undefined> {
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), timeoutMs);
  const where = goal.kind.scoped ? ` in atespace ${ref.atespace}` : "";
  let object: Resource | undefined;
  let status: string | undefined;
  try {
    for await (const update of follow(client, terminal, goal.kind, { ...ref, signal: deadline.signal })) {
      if (update.type !== "synced") object = update.type === "put" ? update.object : undefined;
      if (update.type === "reset") continue;
      const progress = object ? goal.progressOf(object) : goal.whenAbsent;
      if (progress === "met") return object;
      status = object ? goal.describe(object) : `there is no ${goal.kind.name} ${ref.name}${where}`;
      if (progress === "unreachable") throw new WaitFailed(status);
      terminal.progress(status);
    }
  } finally {
    clearTimeout(timer);
  }
  throw status ? timedOut(timeoutMs, status) : new ConnectError("no answer", Code.DeadlineExceeded);
}
