import { ActorState } from "../gen/ateapi/actor_pb.js";
import { Control } from "../gen/ateapi/service_pb.js";
import { WarmPoolService, type WarmPoolStatus } from "../gen/berth/v1/warm_pool_pb.js";
import type { Connection } from "./connection.js";
import { repeat } from "./load.js";
import { ATESPACE } from "./names.js";
import { indexOfWorker, isUsable, TEMPLATE } from "./seed.js";
import { untilClear } from "./until.js";

/** Short, because the wait for a refill is timed. */
const POLL_MS = 10;

const { method } = WarmPoolService;

/** Warm pools of the seeded template, which are claimed from in turn. */
export class Pools {
  #claims = 0;
  readonly #claimed = new Set<string>();

  constructor(
    private readonly connection: Connection,
    private readonly count: number,
    private readonly size: number,
  ) {}

  create(): Promise<void> {
    return repeat(this.count, async (index) => {
      await this.connection.call(method.createWarmPool, {
        warmPool: { metadata: this.#ref(index), actorTemplate: TEMPLATE, size: this.size },
      });
    });
  }

  /** Rejects unless it gets a warm actor that nobody else has, running on a worker of its class. */
  async claim(): Promise<void> {
    const id = String(this.#claims);
    const warmPool = this.#ref(this.#claims++);
    const { actor, cold } = await this.connection.call(method.claimActor, { warmPool, id });
    const name = actor?.metadata?.name ?? "";
    const worker = actor?.status?.workerAssignment?.worker?.name ?? "no worker";
    if (cold) throw new Error(`claim ${id} found no ready member`);
    if (actor?.status?.state !== ActorState.RUNNING || !isUsable(indexOfWorker(worker)))
      throw new Error(`claim ${id} got ${name}, which does not run or is on ${worker}`);
    if (this.#claimed.has(name)) throw new Error(`${name} was handed out twice`);
    this.#claimed.add(name);
  }

  /** How many of the claimed members have not been replaced yet. */
  async owed(): Promise<number> {
    return this.count * this.size + this.#claims - (await this.#sum(({ namesUsed }) => Number(namesUsed)));
  }

  refilled(): Promise<void> {
    return untilClear(POLL_MS, async () => {
      const short = (await this.owed()) || this.count * this.size - (await this.#sum(({ ready }) => ready));
      return short === 0 ? undefined : `the warm pools stayed ${short} members short`;
    });
  }

  async deleteClaimed(): Promise<void> {
    const names = [...this.#claimed];
    await repeat(names.length, async (index) => {
      const actor = { atespace: ATESPACE, name: names[index] };
      await this.connection.call(Control.method.deleteActor, { actor, anyState: true });
    });
    this.#claimed.clear();
  }

  async #sum(of: (status: WarmPoolStatus) => number): Promise<number> {
    const { warmPools } = await this.connection.call(method.listWarmPools, { atespace: ATESPACE });
    return warmPools.reduce((sum, { status }) => sum + (status ? of(status) : 0), 0);
  }

  #ref(turn: number): { atespace: string; name: string } {
    return { atespace: ATESPACE, name: `warm-${turn % this.count}` };
  }
}
