import { Code, ConnectError } from "@connectrpc/connect";
import type { BerthClient } from "../../client/client.js";
import { follow } from "../follow.js";
import type { Ref, Resource } from "../kinds/kind.js";
import type { Terminal } from "../terminal.js";
import type { Goal } from "./goals.js";
import { timedOut, Unmet } from "./unmet.js";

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
  let standing: string | undefined;
  try {
    for await (const update of follow(client, terminal, goal.kind, { ...ref, signal: deadline.signal })) {
      if (update.type !== "synced") object = update.type === "put" ? update.object : undefined;
      if (update.type === "reset") continue;
      const verdict = object ? goal.judge(object) : goal.whenAbsent;
      if (verdict === "met") return object;
      standing = object ? goal.standing(object) : `there is no ${goal.kind.name} ${ref.name}${where}`;
      if (verdict === "lost") throw new Unmet(standing);
      terminal.progress(standing);
    }
  } finally {
    clearTimeout(timer);
  }
  throw standing ? timedOut(timeoutMs, standing) : new ConnectError("no answer", Code.DeadlineExceeded);
}
