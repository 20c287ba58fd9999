import { create, type DescMethod, type Message, type MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError, createClient, type Transport } from "@connectrpc/connect";
import { Control, WorkerService } from "../../gen/ateapi/service_pb.js";
import { AgentService } from "../../gen/berth/v1/agent_pb.js";
import { CapacityService } from "../../gen/berth/v1/capacity_pb.js";
import { FleetService } from "../../gen/berth/v1/fleet_pb.js";
import { WarmPoolService } from "../../gen/berth/v1/warm_pool_pb.js";
import { WatchService } from "../../gen/berth/v1/watch_pb.js";
import { ANYONE } from "../../src/api/caller.js";
import type { StreamEndpoint, UnaryEndpoint } from "../../src/api/endpoint.js";
import { statusOf } from "../../src/api/status.js";
import type { BerthClient } from "../../src/client/client.js";
import { QuotaService, SnapshotService } from "../../src/index.js";
import { Refusal } from "../../src/model/refusal.js";
import { iterableOf, sourceOf } from "../../src/model/streams.js";
import { never, oneOf, pass, unlessAborted, upTo } from "./chance.js";
import type { Journal } from "./journal.js";
import type { Replica } from "./replica.js";

const LATENCY_MS_MAX = 15;

export type Client = Pick<
  BerthClient,
  | "control"
  | "workerService"
  | "fleet"
  | "capacity"
  | "warmPools"
  | "quotas"
  | "snapshots"
  | "watch"
  | "agent"
  | "close"
>;
type Direction = "up" | "down";
type Request = MessageInitShape<DescMethod["input"]>;
/** Which ends learn that a link has broken. The others are left to find out from its silence. */
export type Told = "both" | "client" | "server" | "neither";

/** The link that carries one call. */
export class Wire {
  readonly clientEnd = new AbortController();
  readonly serverEnd = new AbortController();
  #severed = false;

  constructor(private readonly stalledUntilMs: Record<Direction, number>) {}

  /** Takes as long as one message does. */
  async travel(direction: Direction) {
    await pass(Math.max(0, this.stalledUntilMs[direction] - performance.now()) + upTo(LATENCY_MS_MAX));
    if (this.#severed) await never();
  }

  sever(told: Told) {
    this.#severed = true;
    if (told === "both" || told === "client") this.clientEnd.abort(unavailable());
    if (told === "both" || told === "server") this.serverEnd.abort();
  }
}

/** One process's way to the servers. Each call goes to any of them, as through a load balancer. */
export class Route {
  readonly client: Client;
  /** Until then messages are held up, but not lost. */
  readonly stalledUntilMs = { up: 0, down: 0 };
  /** Until then new calls fail. */
  refusedUntilMs = 0;
  readonly #wires = new Set<Wire>();

  constructor(
    private readonly replicas: readonly Replica[],
    private readonly journal: Journal,
  ) {
    const envelope = { header: new Headers(), trailer: new Headers() };
    const transport: Transport = {
      unary: async (method, signal, _timeout, _header, request) => {
        const message = (await this.#unary(method, signal, request)) as never;
        return { ...envelope, stream: false, service: method.parent, method, message };
      },
      stream: async (method, signal, _timeout, _header, requests) => {
        const message = this.#stream(method, signal, requests) as AsyncIterable<never>;
        return { ...envelope, stream: true, service: method.parent, method, message };
      },
    };
    this.client = {
      control: createClient(Control, transport),
      workerService: createClient(WorkerService, transport),
      fleet: createClient(FleetService, transport),
      capacity: createClient(CapacityService, transport),
      warmPools: createClient(WarmPoolService, transport),
      quotas: createClient(QuotaService, transport),
      snapshots: createClient(SnapshotService, transport),
      watch: createClient(WatchService, transport),
      agent: createClient(AgentService, transport),
      close: () => this.#wires.forEach((wire) => wire.clientEnd.abort(unavailable())),
    };
  }

  sever(told: Told) {
    for (const wire of this.#wires) wire.sever(told);
  }

  async #unary(method: DescMethod, signal: AbortSignal | undefined, request: Request) {
    const { wire, endpoint, forget } = this.#dial<UnaryEndpoint>(method, signal);
    const exchange = async () => {
      await wire.travel("up");
      const call = { signal: wire.serverEnd.signal, caller: ANYONE };
      return this.#answer(wire, method, endpoint.handle(create(method.input, request), call));
    };
    return unlessAborted(wire.clientEnd.signal, exchange()).finally(forget);
  }

  /** One message at a time each way, so that a stall backs up into the sender's own queue. */
  async *#stream(method: DescMethod, signal: AbortSignal | undefined, requests: AsyncIterable<Request>) {
    const { wire, endpoint, forget } = this.#dial<StreamEndpoint>(method, signal);
    async function* arriving(): AsyncGenerator<Message> {
      for await (const request of requests) {
        await wire.travel("up");
        yield create(method.input, request);
      }
      await wire.travel("up");
    }
    const call = { signal: wire.serverEnd.signal, caller: ANYONE };
    const responses = iterableOf(endpoint.handle(sourceOf(arriving()), call))[Symbol.asyncIterator]();
    try {
      for (;;) {
        const next = await unlessAborted(wire.clientEnd.signal, this.#answer(wire, method, responses.next()));
        if (next.done) return;
        yield next.value;
      }
    } finally {
      wire.clientEnd.abort();
      forget();
    }
  }

  async #answer<T>(wire: Wire, method: DescMethod, work: Promise<T>) {
    try {
      return await work;
    } catch (error) {
      if (!(error instanceof Refusal) && error !== wire.serverEnd.signal.reason)
        this.journal.bug(method.name, error);
      const { code, message, details } = statusOf(error);
      throw new ConnectError(message, code, undefined, [...details]);
    } finally {
      await wire.travel("down");
    }
  }

  #dial<Kind>(method: DescMethod, signal: AbortSignal | undefined) {
    signal?.throwIfAborted();
    const replica = oneOf(this.replicas);
    if (!replica.endpoints || performance.now() < this.refusedUntilMs) throw unavailable();
    const wire = new Wire(this.stalledUntilMs);
    const cancel = () => wire.clientEnd.abort(new ConnectError("the caller left", Code.Canceled));
    signal?.addEventListener("abort", cancel);
    wire.clientEnd.signal.addEventListener(
      "abort",
      () => void wire.travel("up").then(() => wire.serverEnd.abort()),
    );
    this.#wires.add(wire);
    replica.wires.add(wire);
    const forget = () => {
      signal?.removeEventListener("abort", cancel);
      this.#wires.delete(wire);
      replica.wires.delete(wire);
    };
    return { wire, forget, endpoint: replica.endpoints.find((each) => each.method === method) as Kind };
  }
}

function unavailable() {
  return new ConnectError("the connection failed", Code.Unavailable);
}
