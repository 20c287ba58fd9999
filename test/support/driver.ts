import { expect } from "vitest";
import {
  type Actor,
  ActorState,
  type Condition,
  ConditionStatus,
  TagScope,
  createBerthClient,
} from "../../src/index.js";
import { Scrape } from "./metrics.js";
import { type AgentOptions, ScriptedAgent } from "./scripted-agent.js";

type Labels = Record<string, string>;
type Size = { cpu?: string; memory?: string };
type Report = Size & { sandboxClass?: string; actors?: number };
type WorkerSpec = { pool?: string; labels?: Labels; epoch?: bigint };

/** Reads `name` or `atespace/name` as a reference to an actor or a template. */
export function ref(path: string) {
  const [name, atespace = "default"] = path.split("/").reverse();
  return { atespace, name };
}

export function resources({ cpu, memory }: Size) {
  const limits = Object.entries({ cpu, memory }).flatMap(([name, quantity]) =>
    quantity === undefined ? [] : [{ name, quantity }],
  );
  return limits.length > 0 ? { limits } : undefined;
}

/** `prefix0`, `prefix1` and so on. */
export function names(prefix: string, count: number) {
  return Array.from({ length: count }, (_, index) => `${prefix}${index}`);
}

/** Short forms of the API's calls. Unless told otherwise, the class is gvisor and the template is `web`. */
export class Driver {
  grpcAddress!: string;
  httpAddress!: string;
  client!: ReturnType<typeof createBerthClient>;

  protected connect(grpcAddress: string, httpAddress: string) {
    this.grpcAddress = grpcAddress;
    this.httpAddress = httpAddress;
    this.client = createBerthClient({ server: grpcAddress });
  }

  get control() {
    return this.client.control;
  }

  get workerService() {
    return this.client.workerService;
  }

  get fleet() {
    return this.client.fleet;
  }

  worker(name: string, { pool, labels, epoch }: WorkerSpec = {}) {
    return this.control.createWorker({ worker: { metadata: { name }, workerPool: pool, labels, epoch } });
  }

  async register(name: string, { sandboxClass = "gvisor", actors = 4, ...size }: Report = {}) {
    const { worker } = await this.workerService.registerWorker({
      worker: { name },
      capacity: { actors, resources: resources(size) },
      defaultRuntime: { sandboxClass },
    });
    return worker!;
  }

  async registeredWorker(name: string, options: WorkerSpec & Report = {}) {
    await this.worker(name, options);
    return this.register(name, options);
  }

  /** Creates a worker, attaches a scripted agent to it, and registers it. */
  async agent(name: string, options: WorkerSpec & Report & AgentOptions = {}) {
    await this.worker(name, options);
    const agent = new ScriptedAgent(this.grpcAddress, name, options);
    await agent.attach();
    await this.register(name, options);
    return agent;
  }

  /** Closes an agent's stream, and waits until the server knows. */
  async disconnect(agent: ScriptedAgent) {
    agent.drop();
    await expect.poll(async () => (await this.getWorker(agent.worker)).status!.agent!.session).toBe("");
  }

  getWorker(name: string) {
    return this.control.getWorker({ worker: { name } });
  }

  /** Reads the worker, and writes it back with `changes`. */
  async updateWorker(name: string, changes: { labels?: Labels; epoch?: bigint }) {
    const worker = { ...(await this.getWorker(name)), ...changes, $typeName: undefined };
    return this.control.updateWorker({ worker });
  }

  async assignments(name: string) {
    return (await this.control.listWorkerActorAssignments({ worker: { name } })).actorAssignments;
  }

  atespace(name: string) {
    return this.control.createAtespace({ atespace: { metadata: { name } } });
  }

  template(path = "web", options: Size & { sandboxClass?: string; selector?: Labels } = {}) {
    const { sandboxClass = "gvisor", selector } = options;
    return this.control.createActorTemplate({
      actorTemplate: {
        metadata: ref(path),
        sandboxConfig: { sandboxClass },
        workerSelector: selector && { matchLabels: selector },
        resources: resources(options),
      },
    });
  }

  /** A template that an agent can start, since it has a container. */
  runnableTemplate(path = "web", fields = {}) {
    return this.control.createActorTemplate({
      actorTemplate: {
        metadata: ref(path),
        sandboxConfig: { sandboxClass: "gvisor" },
        containers: [{ name: "main", image: "web:1" }],
        ...fields,
      },
    });
  }

  actor(path: string, { template = "web", selector }: { template?: string; selector?: Labels } = {}) {
    return this.control.createActor({
      actor: {
        metadata: ref(path),
        actorTemplate: ref(template),
        workerSelector: selector && { matchLabels: selector },
      },
    });
  }

  getActor(path: string) {
    return this.control.getActor({ actor: ref(path) });
  }

  async resume(path: string) {
    return (await this.control.resumeActor({ actor: ref(path) })).actor!;
  }

  async suspend(path: string) {
    return (await this.control.suspendActor({ actor: ref(path) })).actor!;
  }

  async pause(path: string) {
    return (await this.control.pauseActor({ actor: ref(path) })).actor!;
  }

  async revert(path: string) {
    return (await this.control.revertActor({ actor: ref(path) })).actor!;
  }

  deleteActor(path: string, { anyState = false } = {}) {
    return this.control.deleteActor({ actor: ref(path), anyState });
  }

  /** Waits until an actor is in a state, and returns it. */
  async actorIn(path: string, state: keyof typeof ActorState) {
    let actor!: Actor;
    await expect.poll(async () => stateOf((actor = await this.getActor(path)))).toBe(state);
    return actor;
  }

  /** Creates an actor and resumes it. */
  async runningActor(path: string, options: Parameters<Driver["actor"]>[1] = {}) {
    await this.actor(path, options);
    return this.resume(path);
  }

  tag(path: string, actor: string, scope = TagScope.ATESPACE) {
    return this.control.createTag({ tag: { metadata: ref(path), sourceActor: ref(actor), scope } });
  }

  explain(path: string) {
    return this.fleet.explainPlacement({ actor: ref(path) });
  }

  /** Fails unless the ledger is sound. The revision in the result rises with every write. */
  async checkLedger() {
    const report = await this.fleet.checkLedger({});
    expect(report.discrepancies).toEqual([]);
    return report;
  }

  /** Runs `action`, and fails if the store was written to meanwhile. */
  async withoutWrites<T>(action: () => Promise<T>) {
    const before = await this.checkLedger();
    const result = await action();
    expect((await this.checkLedger()).revision, "the store's revision").toBe(before.revision);
    return result;
  }

  /** Waits until a worker's conditions are these. */
  async workerWith(name: string, conditions: Record<string, string>) {
    await expect.poll(async () => conditionsOf(await this.getWorker(name))).toEqual(conditions);
  }

  fetch(path: string, init?: RequestInit) {
    return fetch(`http://${this.httpAddress}${path}`, init);
  }

  async metrics() {
    return new Scrape(await (await this.fetch("/metrics")).text());
  }
}

/** The name of the worker that hosts an actor. */
export function hostOf(actor: Actor) {
  return actor.status?.workerAssignment?.worker?.name;
}

export function stateOf(actor: Actor) {
  return ActorState[actor.status!.state];
}

/** An actor's or a worker's conditions, as `{ Ready: "FALSE Starting" }`. */
export function conditionsOf({ status }: { status?: { conditions: Condition[] } }) {
  return Object.fromEntries(
    status!.conditions.map(({ type, status, reason }) => [type, `${ConditionStatus[status]} ${reason}`]),
  );
}
