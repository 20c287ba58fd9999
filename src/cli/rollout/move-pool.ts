import { setTimeout } from "node:timers/promises";
import type { WarmPool } from "../../../gen/berth/v1/warm_pool_pb.js";
import { conditionOf } from "../../model/conditions.js";
import { pathOf, present, refTo } from "../../model/refs.js";
import { subjectOf } from "../kinds/kind.js";
import { warmPools } from "../kinds/warm-pools.js";
import { timedOut, WaitFailed } from "../waiting/wait-failed.js";
import { type Route, uses } from "./route.js";

/** Pools cannot be watched. */
const POLL_MS = 200;

/** Gives a pool the new template, and waits until its old members are gone and a new one is ready. */
export async function movePool(route: Route, before: WarmPool): Promise<string> {
  const { client, terminal, from, to, timeoutMs } = route;
  const [ref, hadReady] = [refTo(before), present(before.status).ready > 0];
  const subject = subjectOf(warmPools, ref, from.atespace);
  await client.warmPools.setWarmPoolTemplate({ warmPool: ref, actorTemplate: to });
  let [fewestOutdated, dueMs] = [Infinity, 0];
  for (;;) {
    const pool = await warmPools.get(client, ref);
    if (!uses(pool, to)) throw new WaitFailed(`${subject} was given another template meanwhile`);
    const { ready, starting, outdated } = present(pool.status);
    const { reason = "", message = "" } = conditionOf(pool, "Filled") ?? {};
    const isEmpty = ready + starting + outdated === 0;
    const lacksRoom = isEmpty && ["FleetFull", "QuotaExceeded"].includes(reason);
    const fitsNowhere = reason === "NoMatchingWorker" && ready + starting === 0;
    // A pool that had no room before cannot show whether the new template starts.
    const asShortAsBefore = isEmpty && !hadReady && (lacksRoom || fitsNowhere);
    if (asShortAsBefore || (outdated === 0 && ready >= Math.min(1, pool.size)))
      return `moved, with ${ready} of ${pool.size} ready`;
    if (reason === "StartsFailing" || lacksRoom || fitsNowhere) {
      await client.warmPools.setWarmPoolTemplate({ warmPool: ref, actorTemplate: from });
      throw new WaitFailed(
        `${subject} did not fill on ${pathOf(to)}, and is on ${pathOf(from)} again. ${reason}: ${message}`,
      );
    }
    const progress = `${subject} has ${ready} of ${pool.size} ready, and ${outdated} to replace`;
    terminal.progress(progress);
    if (outdated < fewestOutdated) [fewestOutdated, dueMs] = [outdated, performance.now() + timeoutMs];
    if (performance.now() >= dueMs) throw timedOut(timeoutMs, `${progress} (${reason}: ${message})`);
    await setTimeout(POLL_MS);
  }
}
