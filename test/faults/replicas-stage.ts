import { setTimeout as sleep } from "node:timers/promises";
import { startPostgres } from "../support/postgres.js";
import { COMMIT, startProxy } from "../support/proxy.js";
import { GRACE_MS, Replica } from "./replica.js";
import type { Stage, Strike } from "./round.js";
import type { Scratch } from "./scratch.js";
import { until } from "./until.js";

const EVERYONE = [0, 1, 2];
/** The end of the query that takes the write lock. */
const LOCK = "FOR UPDATE";
/** Longer than the others take to end a holder that froze. */
const HOLD_MS = 3000;
/** By then an agent that has not moved to another replica has lost its actors. */
const PAST_GRACE_MS = GRACE_MS + 2000;
/** Cuts are quick, and many fall on a probe's commit, so one fault makes several. */
const CUTS = 5;

/** Three replicas on a durable PostgreSQL, each linked to it through a proxy of its own. */
export async function replicasStage(scratch: Scratch, incidents: string[]): Promise<Stage> {
  const postgres = await startPostgres({ durable: true });
  let forget = scratch.adopt(postgres.pid!, "SIGQUIT");
  const proxies = await Promise.all(EVERYONE.map(() => startProxy(postgres.port)));
  const replicas = proxies.map((proxy) => new Replica(proxy.reroute(postgres.url), scratch, incidents));
  await Promise.all(replicas.map((replica) => replica.start()));

  async function trap(victim: number, text: string, fault: "cut" | "stall") {
    let sprung = false;
    void proxies[victim]!.after(text, fault).then(() => (sprung = true));
    await until(`replica ${victim} sends ${text}`, () => sprung, 1);
  }

  /** Freezes a replica at any moment or, given a text, between sending it and hearing the answer. */
  async function halt(victim: number, after?: string) {
    if (after) await trap(victim, after, "stall");
    replicas[victim]!.signal("SIGSTOP");
    proxies[victim]!.resume();
  }

  const freeze =
    (forMs: number, after?: string) =>
    async ({ victim }: Strike) => {
      await halt(victim, after);
      await sleep(forMs);
      replicas[victim]!.signal("SIGCONT");
      return { victims: [victim] };
    };

  const kill =
    (after?: string) =>
    async ({ victim }: Strike) => {
      await halt(victim, after);
      await replicas[victim]!.kill();
      await replicas[victim]!.start();
      return { victims: [victim] };
    };

  const restart = (mode: "fast" | "immediate") => async () => {
    await postgres.stop(mode);
    forget();
    const started = postgres.start();
    forget = scratch.adopt(postgres.pid!, "SIGQUIT");
    await started;
    return { victims: EVERYONE };
  };

  /** A replica without agents has nothing to evict. */
  async function freezeBusiest(strike: Strike) {
    const agents = await Promise.all(replicas.map((replica) => replica.agents()));
    return freeze(PAST_GRACE_MS, LOCK)({ ...strike, victim: agents.indexOf(Math.max(...agents)) });
  }

  async function cutAfterCommit({ victim }: Strike) {
    for (let cut = 0; cut < CUTS; cut++) await trap(victim, COMMIT, "cut");
    return { victims: [victim] };
  }

  async function stallAfterCommit({ victim }: Strike) {
    await trap(victim, COMMIT, "stall");
    await sleep(1000);
    proxies[victim]!.cut();
    proxies[victim]!.resume();
    return { victims: [victim] };
  }

  return {
    replicas,
    faults: {
      kill: { weight: 6, inflict: kill() },
      "kill with the lock": { weight: 4, inflict: kill(LOCK) },
      "kill after COMMIT": { weight: 4, inflict: kill(COMMIT) },
      freeze: { weight: 6, inflict: freeze(500) },
      "freeze with the lock": { weight: 4, inflict: freeze(HOLD_MS, LOCK) },
      "freeze past the grace": { weight: 1, inflict: freezeBusiest },
      "cut after COMMIT": { weight: 10, inflict: cutAfterCommit },
      "stall after COMMIT": { weight: 3, inflict: stallAfterCommit },
      "restart PostgreSQL": { weight: 3, inflict: restart("fast") },
      "crash PostgreSQL": { weight: 3, inflict: restart("immediate") },
    },
    async close() {
      await Promise.all(replicas.map((replica) => replica.kill()));
      await Promise.all(proxies.map((proxy) => proxy.close()));
      await postgres.remove();
      forget();
    },
  };
}
