import { setTimeout as sleep } from "node:timers/promises";
import { type BerthClient, createBerthClient, runAgent } from "../../src/index.js";
import { CAPACITY_MOVES } from "./capacity-moves.js";
import { type Ending, type History, PROBE } from "./history.js";
import { memoryDriver, type Shelf } from "./memory-driver.js";
import { Random } from "./random.js";
import { recordCall, recordWatch, versionOf } from "./recorder.js";
import { until } from "./until.js";
import { AGENTS, CPUS, MOVES, populate, SLOTS, SPARE, type Turn, workerIn } from "./workload.js";

/** Moves begin on a timer and not one after another, so that a frozen replica does not quieten the rest. */
const MOVE_INTERVAL_MS = 40;
const MOVES_IN_FLIGHT_MAX = 100;
/** Also the precision of a measured stall. */
const PROBE_INTERVAL_MS = 100;
/** Outlasts a frozen lock holder but not a long freeze, so that some calls are given up and land later. */
const CALL_TIMEOUT_MS = 5000;

/** The clients, agents and watchers of one round. */
export class Traffic {
  readonly #clients: BerthClient[] = [];
  /** One for each replica, and last one that fails over. */
  readonly #callers: BerthClient[];
  readonly #committedMs: number[] = [];
  readonly #work = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  #calling = true;

  constructor(
    private readonly addresses: string[],
    private readonly history: History,
    private readonly seed: string,
  ) {
    this.#callers = [...addresses, addresses.join()].map((server) => this.#connect(server));
  }

  async start() {
    const { addresses, history } = this;
    for (const server of new Set([...addresses, addresses.join()])) {
      const client = this.#connect(server);
      for (const kind of ["worker", "actor"] as const)
        await recordWatch(history, `the watcher of ${kind}s on ${server}`, kind, client);
    }
    await this.#startAgents();
    await populate(this.#turn("populate"), this.#callers[0]!);
    for (const [replica] of addresses.entries()) {
      const worker = { metadata: { name: `probe-${replica}` } };
      await this.#callers[replica]!.control.createWorker({ worker });
      this.#track(this.#probe(replica, worker.metadata.name));
    }
    this.#track(this.#move());
  }

  /** Waits until each replica has acknowledged a write that was sent from now on. */
  allCommit() {
    const nowMs = performance.now();
    return until("every replica commits", () =>
      this.addresses.every((_, replica) => (this.#committedMs[replica] ?? 0) > nowMs),
    );
  }

  /** Stops the clients, and leaves the agents and watchers. */
  async stopCalling() {
    this.#calling = false;
    await Promise.all(this.#work);
  }

  /** Undefined if something was committed meanwhile. */
  async readEnding(): Promise<Ending | undefined> {
    const { control, fleet } = this.#callers[0]!;
    const before = await fleet.checkLedger({});
    const [{ workers }, { actors }] = await Promise.all([control.listWorkers({}), control.listActors({})]);
    const checks = await Promise.all(this.#callers.map((client) => client.fleet.checkLedger({})));
    if (checks.some(({ revision }) => revision !== before.revision)) return undefined;
    const found = checks.flatMap(({ discrepancies }) => discrepancies);
    return {
      objects: [...workers, ...actors].map(versionOf),
      discrepancies: [...new Set(found.map(({ subject, message }) => `${subject}: ${message}`))],
    };
  }

  close() {
    this.#calling = false;
    this.#closing.abort();
    for (const client of this.#clients) client.close();
  }

  async #startAgents() {
    const { addresses, history } = this;
    const durable: Shelf = new Map();
    const registered = new Set<string>();
    for (const [worker, sandboxClass] of Object.entries({ ...AGENTS, [SPARE.name]: SPARE.sandboxClass })) {
      runAgent({
        client: this.#connect(addresses.join()),
        worker,
        create: worker !== SPARE.name,
        driver: memoryDriver(worker, sandboxClass, durable, history.runs),
        capacity: { actors: SLOTS, resources: { limits: [{ name: "cpu", quantity: String(CPUS) }] } },
        signal: this.#closing.signal,
        random: new Random(`${this.seed} ${worker}`).next,
      }).catch((error) => history.incidents.push(`the agent of ${worker} ended: ${error}`));
    }
    await until("the agents have registered", () => {
      for (const { object } of history.watches[0]!.changes) if (object.slots) registered.add(object.name);
      return registered.size === Object.keys(AGENTS).length;
    });
  }

  async #move() {
    const moves = new Random(`${this.seed} moves`).deal({ ...MOVES, ...CAPACITY_MOVES });
    for (let count = 0; this.#calling; count++) {
      const [, { play }] = moves.next().value;
      if (this.#work.size < MOVES_IN_FLIGHT_MAX) this.#track(play(this.#turn(`move ${count}`)));
      await sleep(MOVE_INTERVAL_MS);
    }
  }

  /** Reports a new capacity each time, so that each answer needs a commit. */
  async #probe(replica: number, name: string) {
    const { workerService } = this.#callers[replica]!;
    for (let actors = 1; this.#calling; actors++) {
      const sentMs = performance.now();
      const report = { worker: { name }, capacity: { actors }, defaultRuntime: { sandboxClass: PROBE } };
      const send = () => workerService.registerWorker(report).then(workerIn);
      if (await recordCall(this.history, { verb: PROBE, subject: name, replica }, send))
        this.#committedMs[replica] = sentMs;
      await sleep(PROBE_INTERVAL_MS);
    }
  }

  #turn(name: string): Turn {
    const random = new Random(`${this.seed} ${name}`);
    return {
      random,
      call: (intent, send) => {
        const index = random.below(this.#callers.length);
        const replica = index < this.addresses.length ? index : undefined;
        return recordCall(this.history, { ...intent, replica }, () => send(this.#callers[index]!));
      },
    };
  }

  #track(work: Promise<unknown>) {
    const tracked = work
      .catch((error) => this.history.incidents.push(`a client threw ${error}`))
      .finally(() => this.#work.delete(tracked));
    this.#work.add(tracked);
  }

  #connect(server: string) {
    const client = createBerthClient({ server, timeoutMs: CALL_TIMEOUT_MS });
    this.#clients.push(client);
    return client;
  }
}
