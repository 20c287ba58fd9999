import type { Access } from "./access.js";
import type { Fault, History } from "./history.js";
import { judge, type RuleName } from "./judge.js";
import { Random } from "./random.js";
import type { Replica } from "./replica.js";
import { Traffic } from "./traffic.js";
import { until } from "./until.js";

/** The rules that can seem broken only because agents or watchers have yet to catch up. */
const RULES_THAT_TIME_MAY_MEND: readonly RuleName[] = [
  "no acknowledged write is lost",
  "every watcher sees the same order",
  "everything settles",
];

/** What a fault is given. */
export interface Strike {
  /** Its place in the round. */
  readonly number: number;
  readonly traffic: Traffic;
  /** Any one of the replicas. */
  readonly victim: number;
}

/** Servers on a store, and what can befall them. */
export interface Stage {
  readonly replicas: Replica[];
  /** `inflict` resolves once it has taken the cause away again. */
  readonly faults: Record<
    string,
    {
      weight: number;
      inflict(strike: Strike): Promise<Pick<Fault, "victims" | "fullMs" | "harmless" | "lost">>;
    }
  >;
  close(): Promise<void>;
}

/** Inflicts faults one after another while the traffic runs, and then lets everything come to rest. */
export async function playRound(stage: Stage, access: Access, history: History, seed: string, count: number) {
  const addresses = stage.replicas.map(({ address }) => address);
  const traffic = new Traffic(addresses, access, history, seed);
  const faults = new Random(`${seed} faults`).deal(stage.faults);
  try {
    await traffic.start();
    await traffic.allCommit();
    for (let number = 1; number <= count; number++) {
      const [kind, { inflict }] = faults.next().value;
      const random = new Random(`${seed} fault ${number}`);
      const startMs = performance.now();
      console.error(`fault ${number} of ${count}: ${kind}`);
      const struck = await inflict({ number, traffic, victim: random.below(addresses.length) });
      const liftedMs = performance.now();
      await traffic.allCommit();
      history.faults.push({ kind, ...struck, startMs, liftedMs, endMs: performance.now() });
    }
    await traffic.stopCalling();
    for (const replica of stage.replicas) await until(`${replica.address} is ready`, () => replica.ready());
    await settle(traffic, history);
  } catch (error) {
    history.incidents.push(`the round was cut short: ${error}`);
  } finally {
    traffic.close();
  }
}

/** Gives agents and watchers time to catch up. What is still amiss after that is for the judge to name. */
async function settle(traffic: Traffic, history: History) {
  async function settled() {
    history.ending = (await traffic.readEnding().catch(() => undefined)) ?? history.ending;
    return !judge(history).some(({ rule }) => RULES_THAT_TIME_MAY_MEND.includes(rule));
  }
  await until("everything settles", settled, 250).catch(() => undefined);
}
