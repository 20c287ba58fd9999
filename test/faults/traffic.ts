import { setTimeout as sleep } from "node:timers/promises";
import {
  type Actor,
  type BerthClient,
  type BerthClientOptions,
  createBerthClient,
  runAgent,
  SnapshotFault,
  type Worker,
} from "../../src/index.js";
import type { Access } from "./access.js";
import { CAPACITY_MOVES } from "./capacity-moves.js";
import { type Ending, GPUS, type History, type Intent, type Kind, PROBE, type Version } from "./history.js";
import { memoryDriver, type Shelf } from "./memory-driver.js";
import { Random } from "./random.js";
import { recordCall, recordWatch, versionOf } from "./recorder.js";
import { SNAPSHOT_MOVES } from "./snapshot-moves.js";
import { until } from "./until.js";
import {
  AGENTS,
  CPUS,
  gpus,
  MOVES,
  populate,
  SLOTS,
  SPARE,
  type Turn,
  workerIn,
  workerSpec,
} from "./workload.js";

/** Moves begin on a timer and not one after another, so that a frozen replica does not quieten the rest. */
const MOVE_INTERVAL_MS = 40;
const MOVES_IN_FLIGHT_MAX = 100;
/** Also the precision of a measured stall. */
const PROBE_INTERVAL_MS = 100;
/** Outlasts a frozen lock holder but not a long freeze, so that some calls are given up and land later. */
const CALL_TIMEOUT_MS = 5000;
/** The client's own default. */
const CROWD_TIMEOUT_MS = 30_000;

const nothingSeen = () => ({ changes: 0, objects: new Map<string, Version>() });

/** The clients, agents and watchers of one round. */
export class Traffic {
  readonly #clients: BerthClient[] = [];
  /** One for each replica, and last one that fails over. */
  readonly #callers: BerthClient[];
  /** For crowds. Each fails over, and starts at a replica of its own. */
  readonly #crowdCallers: BerthClient[];
  readonly #durable: Shelf = new Map();
  readonly #seen = { worker: nothingSeen(), actor: nothingSeen() };
  readonly #committedMs: number[] = [];
  readonly #work = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  #calling = true;
  #crowdCalls = 0;

  constructor(
    private readonly addresses: string[],
    private readonly access: Access,
    private readonly history: History,
    private readonly seed: string,
  ) {
    this.#callers = [...addresses, addresses.join()].map((server) => this.#connect(server));
    this.#crowdCallers = addresses.map((_, first) =>
      this.#connect(this.#startingAt(first), { ...access.ofClients, timeoutMs: CROWD_TIMEOUT_MS }),
    );
  }

  async start() {
    const { addresses, history } = this;
    for (const server of new Set([...addresses, addresses.join()])) {
      const client = this.#connect(server);
      for (const kind of ["worker", "actor"] as const)
        await recordWatch(history, `the watcher of ${kind}s on ${server}`, kind, client);
    }
    for (const name of Object.keys(AGENTS))
      await this.#callers[0]!.control.createWorker({ worker: workerSpec(name) });
    await this.runAgents(AGENTS, SLOTS);
    this.#runAgent(SPARE.name, SPARE.sandboxClass, SLOTS, 0);
    await populate(this.#turn("populate"), this.#callers[0]!);
    for (const [replica] of addresses.entries()) {
      const worker = workerSpec(`probe-${replica}`);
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

  /** Spreads agents over the replicas, given their workers' classes, and waits until they have registered. */
  async runAgents(classes: Record<string, string>, slots: number, power?: AbortSignal) {
    for (const [index, [worker, sandboxClass]] of Object.entries(classes).entries())
      this.#runAgent(worker, sandboxClass, slots, index, power);
    await until("the agents have registered", () => {
      const workers = this.#latest("worker");
      return Object.keys(classes).every((name) => workers.get(name)?.slots);
    });
  }

  /** Sends one call for each name, all at once and over all replicas. Throws unless every one is acknowledged. */
  async callForEach(
    names: string[],
    intent: Omit<Intent, "subject">,
    send: (client: BerthClient, name: string, index: number) => Promise<Actor | Worker | undefined>,
  ) {
    const answers = await Promise.all(
      names.map((subject, index) => {
        const client = this.#crowdCallers[this.#crowdCalls++ % this.#crowdCallers.length]!;
        return recordCall(this.history, { ...intent, subject }, () => send(client, subject, index));
      }),
    );
    const failed = names.filter((_, index) => !answers[index]);
    if (failed.length === 0) return;
    const { error } = this.history.calls.findLast(({ subject }) => subject === failed[0])!;
    throw new Error(
      `${failed.length} of ${names.length} ${intent.verb} failed, the first with ${error!.message}`,
    );
  }

  /** Those whose state, or the reason of whose `Ready` condition, is this. */
  actorsThatAre(word: string, names: string[]) {
    const actors = this.#latest("actor");
    return names.filter((name) => [actors.get(name)?.state, actors.get(name)?.reason].includes(word));
  }

  /** Stops the clients, and leaves the agents and watchers. */
  async stopCalling() {
    this.#calling = false;
    await Promise.all(this.#work);
  }

  /** Undefined if something was committed meanwhile. */
  async readEnding(): Promise<Ending | undefined> {
    const { control, fleet, snapshots } = this.#callers[0]!;
    const before = await fleet.checkLedger({});
    const [{ workers }, { actors }] = await Promise.all([control.listWorkers({}), control.listActors({})]);
    const checks = await Promise.all(this.#callers.map((client) => client.fleet.checkLedger({})));
    if (checks.some(({ revision }) => revision !== before.revision)) return undefined;
    const missing = (await snapshots.checkSnapshots({})).findings
      .filter(({ fault }) => fault === SnapshotFault.MISSING)
      .map(({ owner, snapshot }) => ({
        subject: owner,
        message: `the store lacks its snapshot ${snapshot}`,
      }));
    const found = [...checks.flatMap(({ discrepancies }) => discrepancies), ...missing];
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

  #runAgent(worker: string, sandboxClass: string, slots: number, firstReplica: number, power?: AbortSignal) {
    const { history } = this;
    const client = this.#connect(this.#startingAt(firstReplica), this.access.ofAgents);
    runAgent({
      client,
      worker,
      driver: memoryDriver(worker, sandboxClass, this.#durable, history.runs),
      capacity: {
        actors: slots,
        resources: { limits: [{ name: "cpu", quantity: String(CPUS) }, ...gpus(GPUS.byWorker[worker])] },
      },
      signal: power ?? this.#closing.signal,
      random: new Random(`${this.seed} ${worker}`).next,
    }).catch((error) => history.incidents.push(`the agent of ${worker} ended: ${error}`));
    // The connection goes before the agent can take its leave, and the sandboxes go with the machine.
    power?.addEventListener("abort", () => {
      client.close();
      for (const run of history.runs) if (run.worker === worker) run.stopMs ??= performance.now();
    });
  }

  /** What the first watcher has last seen of each object, by name. */
  #latest(kind: Kind) {
    const { changes } = this.history.watches.find((watch) => watch.kind === kind)!;
    const seen = this.#seen[kind];
    for (const { object } of changes.slice(seen.changes)) seen.objects.set(object.name, object);
    seen.changes = changes.length;
    return seen.objects;
  }

  #startingAt(replica: number) {
    const first = replica % this.addresses.length;
    return [...this.addresses.slice(first), ...this.addresses.slice(0, first)].join();
  }

  async #move() {
    const moves = new Random(`${this.seed} moves`).deal({ ...MOVES, ...CAPACITY_MOVES, ...SNAPSHOT_MOVES });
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

  #connect(server: string, options: Omit<BerthClientOptions, "server"> = this.access.ofClients) {
    const client = createBerthClient({ server, timeoutMs: CALL_TIMEOUT_MS, ...options });
    this.#clients.push(client);
    return client;
  }
}
