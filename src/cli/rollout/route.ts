import { compareRefs, type Ref } from "../../model/refs.js";
import type { Session } from "../session.js";
import type { Terminal } from "../terminal.js";

/** What every move of one rollout shares. */
export interface Route extends Session {
  readonly terminal: Terminal;
  readonly from: Ref;
  readonly to: Ref;
  /** For each wait. */
  readonly timeoutMs: number;
}

export function uses({ actorTemplate }: { actorTemplate?: Ref }, template: Ref): boolean {
  return actorTemplate !== undefined && compareRefs(actorTemplate, template) === 0;
}
