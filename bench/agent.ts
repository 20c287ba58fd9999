import { randomUUID } from "node:crypto";
import type { SecureContext } from "node:tls";
import type { MessageInitShape } from "@bufbuild/protobuf";
import pLimit from "p-limit";
import { SnapshotFidelity } from "../gen/ateapi/common_pb.js";
import {
  AgentService,
  type AttachRequestSchema,
  type AttachResponse,
  type Sandbox,
  SandboxGoal,
  SandboxPhase,
  type SandboxReportSchema,
} from "../gen/berth/v1/agent_pb.js";
import { Connection } from "./connection.js";
import { classOf, registerWorker, workerName } from "./seed.js";

/** The agent library's own, so that a reconnecting fleet arrives as a real one would. */
const BACKOFF_MS_FIRST = 200;
const BACKOFF_MS_MAX = 3000;
const WELCOME_MS_MAX = 15_000;

/** Beginning a handshake takes this process milliseconds. If thousands began together, it could finish none in time. */
const tlsDials = pLimit(500);

/** Only an agent can tell the server this, so an answer that shows it has waited for one. */
export const SANDBOX_ADDRESS = "127.0.0.1:1";

type Send = (message: MessageInitShape<typeof AttachRequestSchema>["message"]) => void;

/** An agent on a connection of its own, with no sandboxes behind it: it meets every goal at once. */
export class InstantAgent {
  /** Whether it has a stream that has been sent the full state, and has registered since. */
  attached = false;
  #attempts = 0;
  /** Why its last stream ended. */
  lastError: Error | undefined;
  readonly #sandboxIds = new Set<string>();
  readonly #processId = randomUUID();
  #identity = { workerUid: "", incarnation: 0n };
  #failures = 0;
  #connection: Connection | undefined;
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;
  /** Lets the next agent dial. */
  #dialled: (() => void) | undefined;

  /** `serverAddress` gives undefined while no server is up, which counts as a refused connection. */
  constructor(
    private readonly index: number,
    private readonly serverAddress: () => string | undefined,
    private readonly credentials?: SecureContext,
  ) {
    this.#dial();
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
    this.#connection?.close();
  }

  #dial(): void {
    if (!this.credentials) return this.#connect();
    void tlsDials(
      () =>
        new Promise<void>((resolve) => {
          this.#dialled = resolve;
          this.#connect();
        }),
    );
  }

  #connect(): void {
    const address = this.serverAddress();
    if (address === undefined || this.#stopped) return this.#retry(undefined);
    const connection = (this.#connection = new Connection(address, { credentials: this.credentials }));
    const write = connection.duplex(
      AgentService.method.attach,
      ({ message }) => this.#receive(message, connection, send),
      (error) => this.#retry(error),
    );
    this.#timer = setTimeout(() => connection.close(), WELCOME_MS_MAX);
    const send: Send = (message) => write({ message });
    send({
      case: "hello",
      value: {
        ...this.#identity,
        worker: workerName(this.index),
        processId: this.#processId,
        attempt: BigInt(++this.#attempts),
        snapshotStore: "bench",
        sandboxClass: classOf(this.index),
        sandboxIds: [...this.#sandboxIds],
      },
    });
  }

  #retry(error: Error | undefined): void {
    this.#dialled?.();
    this.attached = false;
    this.lastError = error ?? this.lastError;
    this.#connection?.close();
    this.#connection = undefined;
    clearTimeout(this.#timer);
    if (this.#stopped) return;
    const ceilingMs = Math.min(BACKOFF_MS_MAX, BACKOFF_MS_FIRST * 2 ** this.#failures++);
    this.#timer = setTimeout(() => this.#dial(), (ceilingMs * (1 + Math.random())) / 2);
  }

  #receive({ case: kind, value }: AttachResponse["message"], connection: Connection, send: Send): void {
    if (kind === "welcome") {
      this.#dialled?.();
      this.#identity = { workerUid: value.workerUid, incarnation: value.incarnation };
      clearTimeout(this.#timer);
      this.#timer = setInterval(
        () => send({ case: "heartbeat", value: { sandboxIds: [...this.#sandboxIds] } }),
        value.heartbeatIntervalMs,
      );
    } else if (kind === "synced") {
      this.#failures = 0;
      registerWorker(connection, this.index).then(
        () => (this.attached = this.#connection === connection),
        () => connection.close(),
      );
    } else if (kind === "sandbox") {
      this.#sandboxIds.add(value.id);
      send({ case: "sandbox", value: goalMet(value) });
    } else if (kind === "sandboxEnded") {
      this.#sandboxIds.delete(value);
    } else if (kind === "sweep") {
      send({ case: "swept", value });
    }
  }
}

function goalMet({ id, goal, save }: Sandbox): MessageInitShape<typeof SandboxReportSchema> {
  if (goal === SandboxGoal.RUNNING) return { id, phase: SandboxPhase.READY, address: SANDBOX_ADDRESS };
  if (!save) return { id, phase: SandboxPhase.STOPPED };
  return {
    id,
    phase: SandboxPhase.SAVED,
    snapshotUuid: save.uuid,
    fidelity: SnapshotFidelity.VOLUMES,
    snapshotUri: `bench:${save.uuid}`,
  };
}
