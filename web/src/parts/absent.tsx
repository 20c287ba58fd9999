import type { VNode } from "preact";
import type { Ask } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { Empty } from "./section.js";

/** Stands in for a watched object that does not exist. */
export function Absent({
  deleted,
  command,
  ask,
}: {
  deleted: boolean;
  command: string;
  ask: Ask<unknown>;
}): VNode {
  // A watch of a missing object sends nothing, so this poll is what notices a frozen server.
  usePoll(command, ask);
  return (
    <div class="card">
      <Empty command={command}>
        <strong>{deleted ? "It has been deleted." : "It does not exist."}</strong> It will appear here if it
        is created, as with
      </Empty>
    </div>
  );
}
