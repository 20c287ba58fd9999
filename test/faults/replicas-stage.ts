import { setTimeout as sleep } from "node:timers/promises";
import { COMMIT, startProxy } from "../support/proxy.js";
import { loseZone, queueManyShapes, whileWriting } from "./crowds.js";
import { startDatabase } from "./database.js";
import { GRACE_MS } from "./history.js";
import { Replica, type Surroundings } from "./replica.js";
import type { Stage, Strike } from "./round.js";
import { until } from "./until.js";
import { AGENTS } from "./workload.js";

/** The end of the query that takes the write lock. */
const LOCK = "FOR UPDATE";
/** Longer than the others take to end a holder that froze. */
const HOLD_MS = 3000;
/** By then an agent that has not moved to another replica has lost its actors. */
const PAST_GRACE_MS = GRACE_MS + 2000;
/** Cuts are quick, and many fall on a probe's commit, so one fault makes several. */
const CUTS = 5;
/** How long the database's address still leads to the old primary after a switchover. */
const ADDRESS_LAG_MS = 3000;
/** As between two regions that are near each other. */
export const DISTANT_ROUND_TRIP_MS = 20;

/** Three replicas beside their database, where every kind of harm befalls them. */
export function nearStage(surroundings: Surroundings) {
  return replicasStage(surroundings, 3, 0);
}

/** Two replicas far from their database, where every round trip under the lock holds up the other. */
export async function distantStage(surroundings: Surroundings): Promise<Stage> {
  const stage = await replicasStage(surroundings, 2, DISTANT_ROUND_TRIP_MS);
  return {
    ...stage,
    faults: {
      "loss of a zone": { weight: 1, inflict: loseZone },
      "queue of many shapes": { weight: 1, inflict: queueManyShapes },
      "kill with the lock": stage.faults["kill with the lock"]!,
      "cut after COMMIT": stage.faults["cut after COMMIT"]!,
    },
  };
}

/** Each replica is linked to PostgreSQL through a proxy of its own. */
async function replicasStage(surroundings: Surroundings, count: number, roundTripMs: number): Promise<Stage> {
  const everyone = [...Array(count).keys()];
  const database = await startDatabase(surroundings.scratch);
  const proxies = await Promise.all(everyone.map(() => startProxy(database.port)));
  for (const proxy of proxies) proxy.delayMs = roundTripMs / 2;
  const replicas = proxies.map((proxy) => new Replica(proxy.reroute(database.url), surroundings));
  await Promise.all(replicas.map((replica) => replica.start()));
  const countAgents = () => Promise.all(replicas.map((replica) => replica.agents()));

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
    await database.restart(mode);
    return { victims: everyone };
  };

  /** The replicas connect to the old primary again, which by then is the standby. */
  async function switchOver() {
    await database.swap();
    await sleep(ADDRESS_LAG_MS);
    database.moveAddress();
    return { victims: everyone };
  }

  /** Every replica starts afresh during the outage, so that none remembers a key. The clients need no issuer. */
  async function loseIssuer() {
    await surroundings.access.withoutIssuer(async () => {
      await Promise.all(replicas.map((replica) => replica.kill().then(() => replica.start())));
      await sleep(PAST_GRACE_MS);
    });
    const attached = async () => (await countAgents()).reduce((sum, each) => sum + each);
    await until("the agents are back", async () => (await attached()) >= Object.keys(AGENTS).length);
    return { victims: everyone };
  }

  async function restartInTurn(strike: Strike) {
    await whileWriting(strike, async () => {
      for (const replica of replicas) {
        await replica.terminate();
        await replica.start();
        await until(`${replica.address} is ready`, () => replica.ready());
      }
    });
    return { victims: everyone, harmless: true };
  }

  /** Picks the replica with the most agents, since freezing one that has none could cost no actor. */
  async function freezeBusiest(strike: Strike) {
    const agents = await countAgents();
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
      switchover: { weight: 2, inflict: switchOver },
      "issuer outage": { weight: 1, inflict: loseIssuer },
      "rolling restart": { weight: 2, inflict: restartInTurn },
    },
    async close() {
      await Promise.all(replicas.map((replica) => replica.kill()));
      await Promise.all(proxies.map((proxy) => proxy.close()));
      await database.remove();
    },
  };
}
