import { setMaxListeners } from "node:events";
import { ANSWER_MS_MAX } from "../domain/agents/requests.js";
import { command } from "../domain/ledger.js";
import { directoriesAtStake, type Retirement, retireWorkers } from "../domain/workers/retirement.js";
import { askStoreOf } from "./agents/ask-store.js";
import type { ControlPlane } from "./control-plane.js";

/** A snapshot directory's last worker is retired only if the directory is empty. The ledger cannot tell, so agents are asked first. */
export async function retire(
  server: Pick<ControlPlane, "writer" | "answers">,
  retirement: Retirement,
  signal: AbortSignal,
): Promise<string[]> {
  const { writer } = server;
  const atStake = await writer.run(
    command("find directories", [], (ledger) => directoriesAtStake(ledger, retirement)),
  );
  const patience = AbortSignal.any([signal, AbortSignal.timeout(ANSWER_MS_MAX)]);
  setMaxListeners(0, patience);
  const listings = await Promise.allSettled(
    atStake.map(({ worker }) => askStoreOf(server, worker, {}, patience)),
  );
  const empty = atStake.filter((_, index) => {
    const listing = listings[index];
    return (
      listing?.status === "fulfilled" && listing.value.snapshots.length === 0 && !listing.value.nextPageToken
    );
  });
  signal.throwIfAborted();
  return writer.run(command("retire workers", [], (ledger) => retireWorkers(ledger, retirement, empty)));
}
